"""A rolling upgrade of two replicas, while messages and model calls go on."""

from collections.abc import Callable
from pathlib import Path

from e2e.harness import Namespace, Provider, eventually, sender
from e2e.harness.callers import Application
from e2e.harness.replicas import leader_first
from e2e.harness.serving import serve

# It tries nothing again. `through` is a replica's address, which is otherwise the Service's choice.
CALLS = """
    import json, os, urllib.request
    from concurrent.futures import ThreadPoolExecutor

    def call(words, through=None):
        url, token = os.environ["OPENAI_BASE_URL"], Path(os.environ["PROCFAB_TOKEN_FILE"]).read_text()
        if through:
            url = f"http://{through}:8081/gateway/openai/v1"
        body = {"model": "default", "max_tokens": 100, "messages": [{"role": "user", "content": str(words)}]}
        headers = {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
_ASKS = f"""{CALLS}
    async def on_input(ctx, input):
        return [input, await asyncio.to_thread(call, input)]
"""


def upgrade_under_load(ns: Namespace, upgrade: Callable[[], None]) -> None:
    """Fails if any of them does."""
    api, replicas = ns.api, leader_first(ns.api)
    provider = Provider(ns, {"when": "slow", "hold": True})
    contract = ns.contract("caller", _ASKS, capabilities={"models": [provider.endpoint().name]})
    slow, residents = contract.run("slow"), [contract.resident() for _ in range(2)]
    eventually(lambda: provider.calls, "a call that outlasts the upgrade")
    root = f"http://procfab.procfab-system.svc:8080/v1/namespaces/{ns.name}/processes"
    targets = " ".join(f"{root}/{each.name}/messages?wait=60" for each in residents)
    token = Application(ns, "", "runner").token
    pod, _ = serve(ns, "sender", Path(sender.__file__), sender.PORT, TARGETS=targets, TOKEN=token)
    control = f"{pod}:{sender.PORT}/proxy"

    def flows() -> None:
        before = int(api.call("GET", f"{control}/count"))
        eventually(lambda: int(api.call("GET", f"{control}/count")) > before + 10, "messages to be answered")

    flows()
    upgrade()
    eventually(lambda: sum(each.exists for each in replicas) <= 1, "the replica with no slow call to leave")
    provider.release()
    assert not {*leader_first(api)} & {*replicas}
    flows()

    outcomes = api.call("POST", f"{control}/stop")
    assert [each for each in outcomes if each["body"].get("result") != [each["sent"], "ok"]] == []
    assert slow.result() == ["slow", "ok"]
    assert len(provider.calls) == len(outcomes) + 1
    assert len(ns.pod_history.names(contract="caller")) == 3

"""The built-in agent with the whole operator behind it. The model is scripted."""

from e2e.harness import ROOT, Process, eventually
from tests.support.simulation import McpServer, Provider


def apply(ns, example, endpoint):
    text = (ROOT / f"examples/{example}/{example}.yaml").read_text()
    ns.apply(text.replace("models: [local]", f"models: [{endpoint.name}]"))


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def test_the_supervisor_holds_no_pod_while_its_delegates_work(ns):
    checks = [call("delegate_check-deployment", deployment=name) for name in ("orders", "checkout")]
    provider = Provider(
        ns,
        {"when": "delegate_check-deployment", "calls": checks},
        {"when": "delegate_check-deployment", "text": "Both are down."},
        {"when": "orders", "text": "orders crashes", "hold": 0},
        {"when": "checkout", "text": "checkout has no image", "hold": 0},
    )
    apply(ns, "supervisor", provider.endpoint())
    supervisor = Process(ns, "morning-round")

    supervisor.sleeps()
    provider.release()

    status = supervisor.reaches("Succeeded")
    assert (status["result"], status["usage"]["children"], status["usage"]["tokens"]) == ("Both are down.", 2, 60)
    assert results(provider.calls[-1]["body"]) == ["orders crashes", "checkout has no image"]


def test_an_operator_restart_in_mid_reply_repeats_only_that_model_call(ns, release):
    server = McpServer.start(ns)
    add = call(f"{server.name}__add", a=1, b=2)
    provider = Provider(ns, {"calls": [add]}, {"text": "a false start", "hold": 2}, {"text": "It is 3."})
    granted = {"models": [provider.endpoint().name], "tools": [server.granted("add")]}
    process = ns.contract("agent", None, capabilities=granted).run("1 + 2")
    eventually(lambda: len(provider.calls) == 2, "the second model call")
    pod = process.status["pod"]

    with release.stopped():
        pass

    status = process.reaches("Succeeded")
    assert (status["result"], status["attempts"], status["usage"]["toolCalls"]) == ("It is 3.", 1, 1)
    assert [results(each["body"]) for each in provider.calls] == [[], ['{"sum": 3}'], ['{"sum": 3}']]
    assert {each["metadata"]["name"] for each in ns.pod_history.versions()} == {pod}

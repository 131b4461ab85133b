"""The built-in agent in its pod, with a provider that refuses what the real ones do."""

import json

from e2e.harness import eventually
from tests.support.simulation import McpServer, Provider


def test_one_conversation_passes_from_openai_to_anthropic_to_deepseek(ns):
    server, provider, chat = McpServer.start(ns), Provider(ns, profile="openai"), None
    paths = {"openai": "/v1/responses", "anthropic": "/v1/messages", "deepseek": "/chat/completions"}

    for n, (profile, path) in enumerate(paths.items()):
        provider.use_profile(profile)
        sums = [{"name": f"{server.name}__add", "arguments": {"a": 100 * n, "b": b}} for b in (41, 42)]
        provider.script({"calls": sums}, {"text": f"Added on {profile}."})
        granted = {"models": [provider.endpoint(profile).name], "tools": [server.granted("add")]}
        if chat is None:
            contract = ns.contract("agent", None, task="Add numbers. " * 200, capabilities=granted)
            chat = contract.resident()
        contract.edit(capabilities=granted)
        contract.verdict()

        assert chat.ask("Add them.") == f"Added on {profile}."
        *_, asked, answered = provider.calls
        body = json.dumps(answered["body"])
        assert (asked["path"], answered["path"]) == (path, path)
        assert asked["echo"] in body
        assert all(f": {100 * earlier + b}}}" in body for earlier in range(n + 1) for b in (41, 42))

    usage = {call["path"]: call["usage"] for call in provider.calls if "usage" in call}
    assert usage["/v1/messages"]["cached"] > usage["/v1/messages"]["written"]
    assert provider.refusals[:2] == ["max_tokens", "tools_need_responses"]
    assert provider.refusals[2:] in ([], ["missing_reasoning"])
    served = sum(call["usage"]["prompt"] + call["usage"]["output"] for call in provider.calls if "usage" in call)
    eventually(lambda: chat.status["usage"]["tokens"] == served, "the spend to be what was served")


def test_the_agent_waits_for_its_providers_and_a_fallback_of_the_other_api_answers(ns):
    provider = Provider(ns, {"status": 529, "message": "Overloaded", "when": '"first"', "repeat": True})
    provider.require_key("the right key")
    keyed = {"headers": {"x-api-key": "the right key"}}
    first, spare = provider.endpoint("first", model="first", **keyed), provider.endpoint("spare", "Anthropic")
    agent = {"parameters": {"max_tokens": 777}, "without": ["set_alarm"], "patience": "10m"}
    spec = {"capabilities": {"models": [first.name, spare.name]}, "failure": {"fallbackModels": [spare.name]}}

    process = ns.contract("agent", None, worker={"agent": agent}, **spec).run("Hello")

    waiting = f'waiting for model "{first.name}", which is unavailable: Overloaded; its fallback'
    eventually(lambda: process.status.get("progress", "").startswith(waiting), "the status to say what it waits for")
    spare.edit(**keyed)
    assert process.result() == "ok"
    body = provider.calls[-1]["body"]
    assert (body["max_tokens"], [tool["name"] for tool in body["tools"]]) == (777, ["ask_person"])
    assert (process.status["usage"]["tokens"], process.status["attempts"]) == (15, 1)

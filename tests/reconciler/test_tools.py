"""ToolServers, through `ctx.call_tool`."""

import json

from e2e.harness import eventually, store_key
from tests.support.simulation import McpServer, Provider, oauth_credential

CALLS = """
    from procfab_worker import ProcfabError

    async def on_input(ctx, input):
        try:
            return (await ctx.call_tool(*input)).text
        except ProcfabError as error:
            return f"{type(error).__name__}: {error}"
"""
CHATS_OR_CALLS = """
    from procfab_worker import ProcfabError

    async def on_input(ctx, input):
        try:
            return (await (ctx.call_tool(*input) if input else ctx.chat("Hello"))).text
        except ProcfabError as error:
            return str(error)
"""


def test_a_model_and_a_tool_server_are_called_with_tokens_for_a_client_secret(ns, release):
    secret = f"secret-of-{ns.name}"
    kit, provider = McpServer.start(ns, key="access-1"), Provider(ns, {"text": "Hi"})
    credential = oauth_credential(ns, secret)
    kit.edit(credential=credential)
    model = provider.endpoint(credential=credential)
    capabilities = {"models": [model.name], "tools": [kit.granted()]}
    kit.verdict(), model.verdict()
    caller = ns.contract("caller", CHATS_OR_CALLS, capabilities=capabilities).resident()

    assert json.loads(caller.ask([kit.name, "headers"]))["authorization"] == "Bearer ***"
    kit.delete()  # it takes only the first token, and its refusals would have more fetched
    provider.require_key("access-2")
    chatter = ns.contract("chatter", CHATS_OR_CALLS, capabilities={"models": [model.name]}).resident()
    assert chatter.ask([]) == "Hi"

    store_key(ns, f"wrong-{secret}")
    eventually(lambda: "invalid_client: no client has ***" in chatter.ask([]), "the Secret to be read again")
    model.edit(timeout="1m")
    assert "invalid_client: no client has ***" in model.verdict("Unreachable")["message"]
    assert secret not in json.dumps([chatter.get(), model.get(), ns.list("Event")]) + release.log()


def test_a_call_under_way_when_the_operator_stops_is_reported_unknown_and_not_repeated(ns, release):
    kit = McpServer.start(ns)
    contract = ns.contract("caller", CALLS, capabilities={"tools": [kit.granted()]})
    holder, counter = contract.run([kit.name, "hold"]), contract.resident()
    count = [kit.name, "calls", {"tool": "hold"}]
    eventually(lambda: counter.ask(count) == "1", "the call to reach the server")
    with release.stopped():
        pass
    assert holder.result().startswith("OutcomeUnknown: the operator stopped during the call")
    assert counter.ask(count) == "1"

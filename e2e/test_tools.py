"""ToolServers, through `ctx.call_tool` and through `PROCFAB_MCP_URL`."""

import json
import re

from e2e.harness import McpServer, eventually, store_key

CALLS = """
    from procfab_worker import ProcfabError

    async def on_input(ctx, input):
        try:
            return (await ctx.call_tool(*input)).text
        except ProcfabError as error:
            return f"{type(error).__name__}: {error}"
"""
RPC = """
    import json, os, urllib.request

    def rpc(method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return json.load(urllib.request.urlopen(urllib.request.Request(os.environ["PROCFAB_MCP_URL"], body, headers)))
"""
SPEAKS_MCP = (
    RPC
    + """
    async def on_input(ctx, input):
        names = [tool["name"] for tool in (await asyncio.to_thread(rpc, "tools/list"))["result"]["tools"]]
        for _ in range(input):
            reply = await asyncio.to_thread(rpc, "tools/call", name=names[0], arguments={"a": 1, "b": 2})
        return {"names": names, "sum": reply["result"]["structuredContent"]["sum"]}
"""
)
TRIES_EACH = (
    RPC
    + """
    def try_each():
        hello = rpc("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "", "version": ""})
        tools = rpc("tools/list")["result"]["tools"]
        results = [rpc("tools/call", name=tool["name"], arguments={"input": {"id": 1}})["result"] for tool in tools]
        return hello["result"]["instructions"], tools, [json.loads(each["content"][0]["text"]) for each in results]

    async def on_input(ctx, input):
        return [await ctx.capabilities(), *await asyncio.to_thread(try_each)]
"""
)


def test_a_worker_calls_granted_tools_across_a_crash_and_never_sees_the_key(ns, release):
    key = f"key-of-{ns.name}"
    kit = McpServer.start(ns, key=key)
    kit.verdict()
    contract = ns.contract("caller", CALLS, capabilities={"tools": [kit.granted("echo", "headers", "crash")]})
    caller = contract.resident()

    assert json.loads(caller.ask([kit.name, "headers"]))["authorization"] == "Bearer ***"
    assert caller.ask([kit.name, "add"]).startswith(f'Denied: contract "caller" may not call {kit.name}/add')
    assert caller.ask([kit.name, "crash"]).startswith("OutcomeUnknown")
    eventually(lambda: caller.ask([kit.name, "echo", {"text": "back"}]) == "back", "the server to be reached again")
    assert key not in json.dumps([caller.get(), caller.pods(), kit.get(), ns.list("Event")]) + release.log()

    store_key(ns, "a-wrong-key")
    kit.edit(timeout="1m")
    assert "answered HTTP 401" in kit.verdict("Unreachable")["message"]
    store_key(ns, key)
    kit.verdict()


def test_the_mcp_url_offers_granted_tools_of_the_servers_that_are_up_within_the_budget(ns):
    kit = McpServer.start(ns)
    down = McpServer.create(ns, "down", url=kit.get()["spec"]["url"].replace(":8000", ":8001"))
    tools = [down.granted(), kit.granted("add", "head*")]
    contract = ns.contract("mcp", SPEAKS_MCP, capabilities={"tools": tools}, constraints={"budget": {"toolCalls": 2}})
    within, beyond = contract.run(2), contract.run(3)

    assert within.result() == {"names": [f"{kit.name}__add", f"{kit.name}__headers"], "sum": 3}
    assert beyond.reaches("Terminated", "BudgetExceeded")["usage"]["toolCalls"] == 2
    assert "cannot be reached" in down.verdict("Unreachable")["message"]


def test_odd_tools_are_made_to_fit_and_a_grant_that_matches_none_is_a_warning(ns):
    tools = [
        {"name": "notes.add", "inputSchema": {}},
        {"name": "find", "inputSchema": {"type": "object", "oneOf": [{"required": ["id"]}, {"required": ["url"]}]}},
        {"name": "broken", "inputSchema": 7},
    ]
    odd = McpServer.verbatim(ns, "odd", tools=tools, instructions="Find first.")
    contract = ns.contract("each", TRIES_EACH, capabilities={"tools": [odd.granted("notes.*", "find", "broken")]})

    capabilities, instructions, offered, calls = contract.run().result()

    assert [tool["name"] for tool in capabilities["tools"]] == ["find", "notes.add"]
    assert capabilities["toolInstructions"] == [{"server": odd.name, "text": "Find first."}]
    assert instructions.endswith("Find first.")
    assert all(re.fullmatch(r"[\w-]{1,64}", tool["name"]) and "oneOf" not in tool["inputSchema"] for tool in offered)
    assert calls == [{"name": "notes.add", "arguments": {"input": {"id": 1}}}, {"name": "find", "arguments": {"id": 1}}]
    odd.verdict()
    status = odd.get()["status"]
    assert (status["toolCount"], status["tools"]) == (2, ["find", "notes.add"])
    assert {each["name"]: each["action"] for each in status["toolProblems"]} == {
        "broken": "LeftOut",
        "notes.add": "Mended",
    }
    (warning,) = eventually(lambda: contract.get()["status"].get("warnings"), "a warning")
    assert '"broken" matches no tool' in warning
    contract.verdict()
    events = eventually(lambda: [each for each in ns.list("Event") if each["reason"] == "UnmatchedGrant"], "an Event")
    assert [(each["type"], each["message"]) for each in events] == [("Warning", warning)]

"""A workload like those of `workloads.py`: many tool calls at once, with arguments and replies near their limits."""

from collections.abc import Iterator
from pathlib import Path

from e2e.harness import McpServer, Namespace, eventually
from e2e.harness.serving import serve
from e2e.stress import tools_in_pod
from e2e.stress.tools_in_pod import PORT, ROW, ROWS
from e2e.stress.workloads import ROOMY, Scaled, result

SCRIPT = f"""
    import asyncio, json, os, time, urllib.error, urllib.request

    def kept(result):
        if structured := result.get("structuredContent"):
            return len(structured["rows"])
        return result["content"][-1]["text"][:5]

    def call_directly(tool, arguments):
        params = {{"name": tool, "arguments": arguments}}
        body = json.dumps({{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}}).encode()
        headers = {{"Accept": "application/json", "Content-Type": "application/json"}}
        request = urllib.request.Request(os.environ["PROCFAB_MCP_URL"], body, headers)
        while True:
            try:
                with urllib.request.urlopen(request) as answer:
                    return json.load(answer)["result"]
            except urllib.error.HTTPError as error:  # a reset connection is none, and fails the workload
                if error.code != 429 and error.code < 500:
                    raise
                time.sleep(1)

    async def on_input(ctx, server):
        ctx.progress("calling")
        large = {{"rows": [{ROW}] * {ROWS}}}
        results = await asyncio.gather(
            ctx.call_tool(server, "rows-json", large),
            ctx.call_tool(server, "flood-events", {{}}),
            asyncio.to_thread(call_directly, server + "__text-events", large),
            asyncio.to_thread(call_directly, server + "__rows-json", {{}}),
        )
        return [kept(result) for result in results]
"""


def tool_calls(ns: Namespace, scaled: Scaled) -> Iterator[None]:
    _, address = serve(ns, "tools", Path(tools_in_pod.__file__), PORT)
    server = McpServer.create(ns, "tools", url=f"http://{address}:{PORT}/mcp")
    contract = ns.contract("caller", SCRIPT, capabilities={"tools": [server.granted()]}, constraints=ROOMY)
    callers = [contract.run(server.name, name=f"caller-{n}") for n in range(scaled(10))]
    eventually(lambda: any(each.status.get("progress") or each.status.get("finishedAt") for each in callers), "a call")
    yield
    assert [result(caller) for caller in callers] == [[ROWS, "[cut:", "😀xxxx", ROWS]] * len(callers)

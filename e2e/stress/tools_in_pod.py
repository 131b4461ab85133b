"""A pod's program: an MCP server that keeps nothing of its calls, and whose replies cost it next to no time.

A tool's name says what it returns and how, as in `rows-events`.
"""

import json
import re
from functools import cache

from aiohttp import web

PORT = 8000
MIB = 2**20
ROW = {"id": 123456, "name": "a row", "score": 1.5}
ROWS = 7 * MIB // 41

_ENDS = 1024  # a call's id and its tool's name are within this of its start or its end
_PIECE = 2**16


@cache
def result(kind: str) -> bytes:
    """`rows` and `text` are just within the limit of a result, and `flood` within that of a reply."""
    rows = {"rows": [ROW] * (ROWS if kind == "rows" else 31 * MIB // 41)}
    text = {"content": [{"type": "text", "text": "😀" + "x" * 7 * MIB}]}
    value = text if kind == "text" else {"content": [], "structuredContent": rows}
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


async def answer(request: web.Request) -> web.StreamResponse:
    start = end = b""
    while piece := await request.content.readany():
        start, end = start + piece[: _ENDS - len(start)], (end + piece[-_ENDS:])[-_ENDS:]
    if tool := re.search(rb'"name":"(\w+)-(json|events)"', start + end):
        id = re.findall(rb'"id":(\d+)', start)[0]
        return await _send(request, id, result(tool[1].decode()), is_stream=tool[2] == b"events")
    message = json.loads(start)
    if "id" not in message:
        return web.Response(status=202)
    found = {"initialize": {"protocolVersion": "2025-06-18"}, "tools/list": {"tools": []}}.get(message["method"])
    reply = {"result": found} if found else {"error": {"code": -32601, "message": "Method not found"}}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"]} | reply)


async def _send(request: web.Request, id: bytes, value: bytes, *, is_stream: bool) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream" if is_stream else "application/json"})
    await response.prepare(request)
    await response.write(b"data: " * is_stream + b'{"jsonrpc":"2.0","id":%b,"result":' % id)
    for at in range(0, len(value), _PIECE):
        await response.write(value[at : at + _PIECE])
    await response.write(b"}\n\n")
    return response


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/mcp", answer)
    web.run_app(app, port=PORT, access_log=None)

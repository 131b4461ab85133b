"""Turns a document into bytes, with one large value in memory at a time, and room set aside for that one."""

from collections.abc import AsyncGenerator

from aiohttp import web

from procfab import bodies
from procfab.kernel.engine.kernel import Kernel
from procfab.model.documents import Deferred, Document


async def reply(
    kernel: Kernel, request: web.Request, document: Document, status: int = 200, headers: dict[str, str] | None = None
) -> web.StreamResponse:
    left = document[::-1]
    ready, headers = _ready(left), {"Content-Type": "application/json; charset=utf-8"} | (headers or {})
    if not left:
        return web.Response(body=ready, status=status, headers=headers)
    response = web.StreamResponse(status=status, headers=headers)
    await bodies.respond(request, response, stream(kernel, document))
    return response


async def stream(kernel: Kernel, document: Document) -> AsyncGenerator[bytes, None]:
    """Close it when done, or it keeps its room."""
    left = document[::-1]
    while left:
        if isinstance(part := left.pop(), Deferred):
            async with kernel.memory.hold(part.size):
                left += reversed(await kernel.read(part.read))
                if run := _ready(left):
                    yield run
                del run
        else:
            left.append(part)
            yield _ready(left)


def _ready(left: Document) -> bytes:
    """Takes all that comes before the next deferred part."""
    run = []
    while left and isinstance(part := left[-1], bytes):
        run.append(part)
        left.pop()
    return b"".join(run)

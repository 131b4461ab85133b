"""A call's arguments on their way to a server. Large ones pass the SDK by, and join its request as bytes."""

import json
from collections.abc import AsyncIterator, Iterable

import httpx2

from procfab.model.documents import json_object
from procfab.model.envelopes import member
from procfab.model.fields import Object
from procfab.model.scanning import SMALL, Steps

MAX_PARSED_BYTES = 4 * 2**10  # the SDK keeps several copies, each many times the size of the JSON

_PIECE = 64 * 2**10


def mirrored(arguments: bytes, paths: Iterable[tuple[str, ...]]) -> Steps[Object]:
    """Just the arguments that a server also wants as headers. No server takes a header of more than `SMALL`."""
    found: Object = {}
    for path in paths:
        value, holder = arguments, found
        for name in path:
            value = member(value, name) if value.startswith(b"{") else b"null"
            yield
        if len(value) <= SMALL and not value.startswith((b"{", b"[", b"null")):
            for name in path[:-1]:
                holder = holder.setdefault(name, {})
            holder[path[-1]] = json.loads(value)
    return found


def with_arguments(request: httpx2.Request, arguments: bytes) -> httpx2.Request:
    """The SDK's `tools/call`, with these in the place of its arguments."""
    message = json.loads(request.content)
    params = {name: value for name, value in message.pop("params").items() if name != "arguments"}
    document = json_object(message, params=json_object(params, arguments=arguments))
    parts = [part for part in document if isinstance(part, bytes)]

    async def pieces() -> AsyncIterator[bytes]:
        for part in parts:
            for start in range(0, len(part), _PIECE):
                yield part[start : start + _PIECE]

    headers = request.headers.copy()
    headers["Content-Length"] = str(sum(map(len, parts)))
    return httpx2.Request(request.method, request.url, headers=headers, content=pieces(), extensions=request.extensions)

"""Reading a worker pod's log."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from procfab.kube.client import ApiError, Client, path_of
from procfab.model import kinds
from procfab.model.fields import Object

MAX_LINES = 10_000
_MAX_BYTES = 8 * 2**20
_KEPT_OF_OVERLONG = 64 * 2**10  # of a line that is past `_MAX_BYTES` by itself
_PATIENCE = 3.0  # a lost node never answers
# A node serves no log until it has noticed that the container started, and a quick worker is done before that.
NOTICED_WITHIN = 10.0


class NotNoticed(Exception):
    """As far as its node knows, the worker's container has not started."""


def is_noticed(pod: Object) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", ())
    return any(each["name"] == "worker" and "waiting" not in each["state"] for each in containers)


async def read_log(
    client: Client, namespace: str, pod: str, since: str | None = None, *, keep_end: bool = False
) -> bytes:
    """The last lines, each with its time in front. Empty if the pod cannot be asked. Raises `NotNoticed`.

    Of more bytes than one call reads, it gives the start, from which a reader can go on; or the end, with `keep_end`.
    """
    query = {"container": "worker", "timestamps": "true", "tailLines": str(MAX_LINES)}
    path = path_of(kinds.POD, namespace, pod) + "/log"
    chunks = client.stream("GET", path, query=query | ({"sinceTime": since} if since else {}))
    kept: deque[bytes] = deque()
    size = 0
    try:
        async with asyncio.timeout(_PATIENCE), aclosing(chunks), aclosing(_lines(chunks)) as lines:
            async for line in lines:
                # The kubelet reports a container that is gone in a line of its own words, with status 200.
                if not line[:4].isdigit():
                    continue
                if size + len(line) > _MAX_BYTES and not keep_end:
                    break
                kept.append(line)
                size += len(line)
                while size > _MAX_BYTES:
                    size -= len(kept.popleft())
    except (ApiError, TimeoutError) as error:
        if "waiting to start" in str(error):
            raise NotNoticed from None
    return b"".join(kept)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Each ends with a newline, and fits in `_MAX_BYTES`."""
    line, is_cut = bytearray(), False
    async for chunk in chunks:
        for index, part in enumerate(chunk.split(b"\n")):
            if index:
                yield bytes(line) + b"\n"
                line, is_cut = bytearray(), False
            if not is_cut:
                line += part
                if is_cut := len(line) >= _MAX_BYTES:
                    line[_KEPT_OF_OVERLONG:] = " […]".encode()
    if line:
        yield bytes(line) + b"\n"

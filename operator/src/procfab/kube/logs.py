"""Reading a worker pod's log."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from procfab.kube.client import ApiError, Client, path_of
from procfab.model import kinds
from procfab.model.fields import Object
from procfab.model.protocol import separators

MAX_LINES = 10_000
MAX_BYTES = 8 * 2**20
_KEPT_OF_OVERLONG = 64 * 2**10  # of a line that is too long by itself
_PATIENCE = 3.0  # a lost node never answers
# A node serves no log until it has noticed that the container started, and a quick worker is done before that.
NOTICED_WITHIN = 10.0


class NotNoticed(Exception):
    """As far as its node knows, the worker's container has not started."""


def is_noticed(pod: Object) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", ())
    return any(each["name"] == "worker" and "waiting" not in each["state"] for each in containers)


async def read_new(
    client: Client, namespace: str, pod: str, since: str | None, is_new: Callable[[bytes], bool], reuses: int = 0
) -> bytearray:
    """Of more than `MAX_BYTES`, it gives the start, from which a reader can go on. See `_read` for the rest."""
    kept = bytearray()

    def take(line: bytes) -> bool:
        if not (kept or is_new(line)):
            return True
        if fits := len(kept) + len(line) <= MAX_BYTES:
            kept.extend(line)
        return fits

    await _read(client, namespace, pod, reuses, {"sinceTime": since} if since else {}, MAX_BYTES, take, kept.clear)
    return kept


async def read_end(client: Client, namespace: str, pod: str, size: int, reuses: int = 0) -> bytes:
    """The fewest last lines that have more than `size` bytes, if there are as many."""
    kept: deque[bytes] = deque()
    total = 0

    def take(line: bytes) -> bool:
        nonlocal total
        kept.append(line)
        total += len(line)
        while total - len(kept[0]) > size:
            total -= len(kept.popleft())
        return True

    def forget() -> None:
        nonlocal total
        kept.clear()
        total = 0

    await _read(client, namespace, pod, reuses, {}, 2 * size, take, forget)
    return b"".join(kept)


async def _read(
    client: Client,
    namespace: str,
    pod: str,
    reuses: int,
    query: dict[str, str],
    longest: int,
    take: Callable[[bytes], bool],
    forget: Callable[[], None],
) -> None:
    """The last lines, each with its time in front, until `take` says no. None if the pod cannot be asked.

    It calls `forget` if those so far turn out to be an earlier process's. Raises `NotNoticed`.
    """
    opening, closing = (f" {line}".encode() for line in separators(pod, reuses))
    has_room = True
    query = {"container": "worker", "timestamps": "true", "tailLines": str(MAX_LINES), **query}
    chunks = client.stream("GET", path_of(kinds.POD, namespace, pod) + "/log", query=query)
    try:
        async with asyncio.timeout(_PATIENCE), aclosing(chunks), aclosing(_lines(chunks, longest)) as lines:
            async for line in lines:
                if line.endswith(closing) or not (has_room or reuses):
                    break
                if line.endswith(opening):
                    forget()
                    has_room = True
                # The kubelet reports a container that is gone in a line of its own words, with status 200.
                elif has_room and line[:4].isdigit():
                    has_room = take(line)
    except (ApiError, TimeoutError) as error:
        if "waiting to start" in str(error):
            raise NotNoticed from None


async def _lines(chunks: AsyncIterator[bytes], longest: int) -> AsyncGenerator[bytes, None]:
    """Each ends with a newline, and has at most `longest` bytes."""
    line, is_cut = bytearray(), False
    async for chunk in chunks:
        for index, part in enumerate(chunk.split(b"\n")):
            if index:
                yield bytes(line) + b"\n"
                line, is_cut = bytearray(), False
            if not is_cut:
                line += part
                if is_cut := len(line) >= longest:
                    line[_KEPT_OF_OVERLONG:] = " […]".encode()
    if line:
        yield bytes(line) + b"\n"

"""Bytes in both directions, with back-pressure, until the destination ends or nothing moves."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

BUFFER = 16 * 2**10  # also the most that a request's head may have
IDLE_SECONDS = 900.0
HALF_CLOSED_SECONDS = 30.0  # a client that has stopped sending has most likely gone
_READ_BYTES = 64 * 2**10

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Tunnel:
    def __init__(self, client: Streams, count: Callable[[str, int], None]) -> None:
        self.moved = {"sent": 0, "received": 0}
        self._client, self._count = client, count
        self._idle_seconds = IDLE_SECONDS
        self._idle = asyncio.timeout(None)

    async def run(self, destination: Streams) -> None:
        with suppress(OSError):  # which includes the timeout
            async with self._idle:
                self._keep_alive()
                sending = asyncio.create_task(self._send(destination[1]))
                try:
                    await self._copy(destination[0], self._client[1], "received")
                finally:
                    sending.cancel()

    async def _send(self, destination: asyncio.StreamWriter) -> None:
        try:
            await self._copy(self._client[0], destination, "sent")
            if not destination.is_closing():
                destination.write_eof()
        except OSError:
            destination.transport.abort()
        self._idle_seconds = HALF_CLOSED_SECONDS
        self._keep_alive()

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, direction: str) -> None:
        if sink.is_closing():
            return
        sink.transport.set_write_buffer_limits(BUFFER)  # TLS would otherwise hold 512 KiB for a client that has stalled
        while (data := await source.read(_READ_BYTES)) and not sink.is_closing():
            sink.write(data)
            self.moved[direction] += len(data)
            self._count(direction, len(data))
            self._keep_alive()
            await sink.drain()

    def _keep_alive(self) -> None:
        if not self._idle.expired():
            self._idle.reschedule(asyncio.get_running_loop().time() + self._idle_seconds)

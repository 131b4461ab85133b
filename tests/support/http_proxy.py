"""A forward proxy on loopback, which demands a password and leads only to loopback."""

import asyncio
import base64
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self):
        self.asked = set()  # each method and port
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://gateway:p%40ss@127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError, asyncio.IncompleteReadError):
            await self._relay(reader, writer)
        writer.close()

    async def _relay(self, reader, writer):
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        method, target, version = first.split()
        if f"Proxy-Authorization: Basic {base64.b64encode(b'gateway:p@ss').decode()}" not in headers:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.asked.add((method, url.port))
        answers, onward = await asyncio.open_connection("127.0.0.1", url.port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            kept = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
            onward.write("\r\n".join([f"{method} {url.path} {version}", *kept, "Connection: close", "", ""]).encode())
        await asyncio.gather(_copy(reader, onward), _copy(answers, writer))


async def _copy(source, sink):
    try:
        while data := await source.read(2**16):
            sink.write(data)
    finally:
        sink.close()

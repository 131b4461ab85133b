"""An HTTP server on the loopback interface, whose answers a test supplies."""

import asyncio
import contextlib
import json
import socket
import sys
from typing import NamedTuple

HANG_UP = object()


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: object
    connection: int


class Server:
    """`answer` is an async function from a request to `HANG_UP`, raw bytes, or a status with JSON or text."""

    def __init__(self, answer, *, tls=None, sock=None):
        self.requests = []
        self._answer = answer
        self._options = {"ssl": tls} | ({"sock": sock} if sock else {"host": "127.0.0.1", "port": 0})
        self._connections = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, **self._options)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections)

    async def _serve(self, reader, writer):
        self._connections.append(asyncio.current_task())
        number = len(self._connections)
        with (
            contextlib.closing(writer),
            contextlib.suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError),
        ):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                body = await reader.readexactly(int(headers["content-length"]))
                self.requests.append(
                    request := Request(*start.split()[:2], headers, json.loads(body or "null"), number)
                )
                answer = await self._answer(request)
                if answer is HANG_UP:
                    return
                if isinstance(answer, bytes):
                    writer.write(answer)
                    return
                writer.write(_response(*answer))


@contextlib.contextmanager
def reserved_port():
    """A port for a server that starts later. Meanwhile it refuses connections, and Linux gives it to no one else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # elsewhere the server could not bind beside it
            holder.close()
        yield port


def in_turn(*answers):
    remaining = iter(answers)

    async def answer(_):
        return next(remaining)

    return answer


def _response(status, content):
    kind, text = ("text/plain", content) if isinstance(content, str) else ("application/json", json.dumps(content))
    return f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(text.encode())}\r\n\r\n{text}".encode()

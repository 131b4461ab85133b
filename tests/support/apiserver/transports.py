"""The two ways to the API server: HTTP, and a call within the process."""

import asyncio
import json
from contextlib import aclosing, nullcontext, suppress
from types import SimpleNamespace

import aiohttp
from aiohttp import web


def application(server):
    async def serve(request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        status, reply = await server.handle(request.method, request.raw_path, headers, await request.read())
        if isinstance(reply, bytes):
            return web.Response(body=reply, content_type="text/plain")
        if isinstance(reply, dict):
            return web.Response(body=_encoded(reply), status=status, content_type="application/json")
        stream = web.StreamResponse(headers={"Content-Type": "application/json"})
        await stream.prepare(request)
        with suppress(TimeoutError):
            async with aclosing(reply), asyncio.timeout(float(request.query.get("timeoutSeconds", 3600))):
                async for event in reply:
                    await stream.write(_encoded(event) + b"\n")
        return stream

    app = web.Application(client_max_size=2**25)
    app.router.add_route("*", "/{path:.*}", serve)
    return app


class InProcess:
    """Takes the place of the official client's `ApiClient`."""

    configuration = SimpleNamespace(host="")

    def __init__(self, server, token):
        self._server, self._token = server, token

    async def update_params_for_auth(self, headers, *_):
        headers["Authorization"] = f"Bearer {self._token}"

    async def call_api(self, method, url, headers, body, **_):
        headers = {name.lower(): value for name, value in headers.items()}
        await asyncio.sleep(0)  # others run while a call is under way
        if self._server.is_away:
            raise aiohttp.ClientConnectionError("connection refused")
        status, reply = await self._server.handle(method, url, headers, b"" if body is None else _encoded(body))
        return SimpleNamespace(response=nullcontext(_Response(status, _encoded(reply))))


class _Response:
    def __init__(self, status, data):
        self.status, self.content, self._data = status, self, data

    async def read(self):
        return await asyncio.sleep(0, self._data)

    async def iter_chunked(self, size):
        for start in range(0, len(self._data), size):
            yield await asyncio.sleep(0, self._data[start : start + size])


def _encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()

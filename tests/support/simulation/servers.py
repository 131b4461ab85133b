"""The counterparts of the harness's servers. Each is a task with an address of its own, and has no pod."""

import asyncio
import time

import uvicorn
from aiohttp import web

from e2e import harness
from e2e.harness import scripted
from tests.support.token_server import TokenServer


async def serve_app(app, port):
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=port).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _start(ns, server):
    address = ns.cluster.kubelet.new_address()
    ns.cluster.loop.start_on(address, server)
    time.sleep(0.01)  # until it listens
    return address


class Provider(harness.Provider):
    def __init__(self, ns, *replies, profile=None):
        self._ns, self.address = ns, _start(ns, self._serve())
        self.use_profile(profile)
        self.script(*replies)

    async def _serve(self):
        async with scripted.ScriptedProvider().serving(port=scripted.PORT):
            await asyncio.Event().wait()

    def _order(self, **order):
        return self._ns.cluster.json_client(f"{self.address}:{scripted.PORT}").call("POST", "/control", order)


class McpServer(harness.McpServer):
    """The tool `crash` would end the test run, so it must not be called."""

    @classmethod
    def start(cls, ns, name="kit", *, key=None, **spec):
        from tests.support.tool_server import ToolServer  # the SDK is slow to import

        async def serve(server):
            async with server.manager.run():
                await _serve_asgi(server)

        credential = {"credential": harness.store_key(ns, key)} if key else {}
        return cls.create(ns, name, url=f"http://{_start(ns, serve(ToolServer(key)))}:8000/mcp", **credential | spec)

    @classmethod
    def verbatim(cls, ns, name, **arguments):
        from tests.support.tool_server import Verbatim

        return cls.create(ns, name, url=f"http://{_start(ns, _serve_asgi(Verbatim(**arguments)))}:8000/mcp")


async def _serve_asgi(app):
    config = uvicorn.Config(app, port=8000, lifespan="off", log_config=None)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup()  # `serve` would take over the test run's signals
    await asyncio.Event().wait()


def oauth_credential(ns, secret):
    """Starts a token server, and returns a `credential` for its one client."""
    address = _start(ns, serve_app(TokenServer("gateway", secret, ["post"], ["use"]).application(), 8400))
    oauth = {"tokenURL": f"http://{address}:8400/token", "clientID": "gateway", "scopes": ["use"]}
    return harness.store_key(ns, secret) | {"oauth": oauth}

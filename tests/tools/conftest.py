"""The gateway's MCP side on loopback: real servers, the real catalogue and kernel, and the fake API server."""

from contextlib import AsyncExitStack, aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from procfab.fairness.memory import MemoryBudget
from procfab.gateway.models.provider import ANSWER_MEMORY, Providers
from procfab.gateway.models.routes import ModelRoutes
from procfab.gateway.tools.routes import ToolRoutes
from procfab.gateway.tools.runner import Runner
from procfab.gateway.tools.servers import Servers
from procfab.server import workers
from tests.support.token_server import TokenServer
from tests.support.tool_server import Verbatim
from tests.support.world import World
from tests.tools.rig import CLIENT_SECRET, Admin, Hosted


@pytest.fixture
def admin():
    return Admin()


@pytest.fixture
async def host(admin):
    """Starts an MCP server, and lists it in the catalogue."""
    async with AsyncExitStack() as stack:

        async def start(name="kit", spec=None, **options):
            hosted = await stack.enter_async_context(Hosted(**options))
            admin.list(name, url=hosted.url, **spec or {})
            return hosted

        yield start


@pytest.fixture
def verbatim(host):
    """Starts a server that sends just what it is given, and returns it."""

    async def start(*arguments, name="kit", spec=None, **options):
        hosted = await host(name, spec)
        hosted.app = Verbatim(*arguments, **options)
        return hosted.app

    return start


@pytest.fixture
async def issuer(admin):
    """Starts a token server, and stores its client's secret. Its `credential` is for an entry of the catalogue."""
    async with AsyncExitStack() as stack:

        async def start(query="", ssl=None, **options):
            server = TokenServer("urn:the client", CLIENT_SECRET, **options)
            listening = TestServer(server.application())
            await listening.start_server(ssl=ssl)
            stack.push_async_callback(listening.close)
            url, admin.secrets["client"] = f"{listening.make_url('/token')}{query}", CLIENT_SECRET
            oauth = {"tokenURL": url, "clientID": server.client, "scopes": list(server.scopes)}
            server.credential = {"name": "client", "key": "key", "oauth": oauth}
            return server

        yield start


@pytest.fixture
async def servers(admin, host):
    async with aclosing(Servers(admin.catalogue)) as servers:
        yield servers


@pytest.fixture
async def world(tmp_path):
    world = World.at(tmp_path / "store.db")
    yield world
    await world.close()


@pytest.fixture
def reply_memory():
    return MemoryBudget(ANSWER_MEMORY)


@pytest.fixture
async def runner(world, servers, reply_memory):
    async with Runner(world.kernel, servers, reply_memory) as runner:
        yield runner


@pytest.fixture
async def gateway(world, admin, servers, runner):
    """The token "pod" stands for the world's first pod."""
    callers = []

    def identify(request):
        if request.headers.get("Authorization") != "Bearer pod":
            raise workers.Unknown("no pod's token")
        callers.extend(pod.caller for pod in world.pods.values())
        return callers[0]

    app = web.Application(middlewares=[workers._errors], client_max_size=workers.MAX_BODY_BYTES)
    models = ModelRoutes(world.kernel, None, admin.catalogue, Providers(), identify)
    models.mount(app)
    ToolRoutes(world.kernel, servers, runner, identify, models.capabilities).mount(app)
    async with TestClient(TestServer(app, handler_cancellation=True)) as client:
        yield client

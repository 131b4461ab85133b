"""The gateway's MCP side on loopback: real servers, the real catalogue and kernel, and a stand-in for Secrets."""

from contextlib import AsyncExitStack, aclosing

import pytest

from procfab.gateway.tools.runner import Runner
from procfab.gateway.tools.servers import Servers
from tests.support.tool_server import Verbatim
from tests.support.world import World
from tests.tools.rig import Admin, Hosted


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
async def servers(admin, host):
    async with aclosing(Servers(admin.catalogue)) as servers:
        yield servers


@pytest.fixture
async def world(tmp_path):
    world = World.at(tmp_path / "store.db")
    yield world
    await world.close()


@pytest.fixture
async def runner(world, servers):
    async with Runner(world.kernel, servers) as runner:
        yield runner

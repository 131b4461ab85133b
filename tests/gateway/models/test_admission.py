"""Large model calls, through the worker port's own admission."""

import asyncio
import http.client
import json
from contextlib import closing

import pytest
from aiohttp import web

from procfab import bodies
from procfab.fairness import lanes
from procfab.gateway.models.routes import ModelRoutes
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.worker.meter import Meter
from procfab.throttle import Throttles
from tests.support.models import CHAT
from tests.support.settings import settings
from tests.support.worker_port import worker_port


@pytest.fixture
async def post(gateway):
    """As the SDKs do, it sends all of the body before it reads anything."""
    await gateway.start()
    kernel = gateway.world.kernel
    models = ModelRoutes(
        kernel, Meter(kernel, Wakeups(kernel)), gateway.catalogue, gateway.providers, gateway._identify
    )
    models.mount(app := web.Application())
    routes = [web.route(r.method, r.resource.canonical, r.handler) for r in app.router.routes() if r.method == "POST"]
    async with worker_port(gateway.world, Throttles(settings().limits), routes) as port:

        def post(body):
            with closing(http.client.HTTPConnection(port.host, port.port, timeout=60)) as connection:
                connection.request("POST", f"/gateway/{CHAT.path}", body, {"Authorization": "Bearer pod"})
                response = connection.getresponse()
                return response.status, response.headers, json.load(response)

        yield lambda body: asyncio.to_thread(post, body)


async def test_a_call_with_no_room_hears_429_after_it_has_sent_everything(gateway, post, monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE", 0)
    memory = gateway.world.kernel.memory
    with lanes.within("another"):
        async with memory.hold(memory.total):
            status, headers, reply = await post(b" " * 20 * 2**20)

    assert (status, headers["Retry-After"], reply["error"]["type"]) == (429, "1", "RateLimited")
    assert (await post(json.dumps(CHAT.body).encode() + b" " * 2**20))[0] == 200


async def test_a_call_with_too_many_arrays_is_refused(post):
    status, _, reply = await post(b"[" + b"[]," * 2_000_000)

    assert (status, reply["message"]) == (400, "the body holds 2,000,001 arrays and objects; the limit is 2,000,000")


async def test_a_call_whose_body_stops_arriving_gets_a_408_that_sdks_can_read(gateway, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(bodies, "SILENCE", 0.01)
    await gateway.start()
    async with gateway.session.post(f"{gateway.url}/{CHAT.path}", data=stalling()) as response:
        assert (response.status, (await response.json())["error"]["type"]) == (408, "Timeout")

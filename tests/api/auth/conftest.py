import asyncio
import base64
import random
import uuid
from contextlib import AsyncExitStack

import pytest
from aiohttp import DummyCookieJar
from aiohttp.test_utils import TestClient, TestServer

from procfab.api.app import application
from procfab.kube.cache import Cache
from procfab.model.settings import Oidc
from procfab.services.backend import Backend
from tests.support.oidc import CLIENT, SECRET, LocalProvider, clients, person

URLS = "https://example.com/agents", "https://agents.example.com", "http://localhost:8080"


def _groups(count):
    """Random ids, which compress least."""
    chance = random.Random(count)
    return [str(uuid.UUID(int=chance.getrandbits(128), version=4)) for _ in range(count)]


SETTINGS = {
    "clients": clients(*URLS),
    "accounts": {
        "approver": person("approver", "ops"),
        "unverified": person("approver", email_verified=False),
        "root": person("root", "system:masters", email="system:admin"),
        "many": person("many", "ops", *_groups(200)),
        "too-many": person("too-many", *_groups(300)),
    },
}


@pytest.fixture(scope="package")
def provider():
    (provider := LocalProvider(**SETTINGS)).start()
    yield provider
    provider.stop()


@pytest.fixture
def own_provider():
    """Makes one that is not started yet."""
    made = []
    yield lambda **settings: made.append(LocalProvider(**SETTINGS | settings)) or made[-1]
    for provider in made:
        provider.stop()


@pytest.fixture
def add_secret(world, kubernetes):
    def add(name, values):
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        kubernetes.add("Secret", world.kernel.settings.namespace, name, **{"data": data} if data else {})

    add("oidc", {"clientSecret": SECRET})
    add("procfab-sessions", {})
    return add


@pytest.fixture
async def replica(world, kubernetes, wakeups, throttles, provider, add_secret):
    """Starts an API of its own, and gives a client of it that keeps no cookie."""

    async def replica(url=URLS[0], **changes):
        oidc = Oidc(**{"issuer": provider.issuer, "client_id": CLIENT, "secret_name": "oidc"} | changes)
        world.kernel.settings = world.kernel.settings.model_copy(update={"external_url": url, "oidc": oidc})
        backend = Backend(world.kernel, wakeups, kubernetes.client(), Cache(), lambda *_: asyncio.sleep(0))
        client = TestClient(TestServer(application(backend, throttles)), cookie_jar=DummyCookieJar())
        return await stack.enter_async_context(client)

    async with AsyncExitStack() as stack:
        yield replica

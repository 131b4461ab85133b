"""The real API, kernel and workers on loopback. Only Kubernetes is a stand-in; e2e/ has the real one."""

import asyncio
import itertools

import pytest
from aiohttp.test_utils import TestClient, TestServer

from procfab.api.app import application
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kube.cache import Cache
from procfab.model import kinds, names
from procfab.services.backend import Backend
from procfab.throttle import Throttles
from tests.support.world import NAMESPACE, World


class Kubernetes:
    """A token is its user's name unless it starts with `forged`, and all but `powerless` may do everything."""

    def __init__(self, world):
        self.world = world
        self.objects = {}
        self.calls = []
        self.refusal = None
        self.logs = {}
        self._versions = itertools.count(1)

    def add(self, kind, name, spec=None, **metadata):
        version = str(next(self._versions))
        metadata = {
            "namespace": NAMESPACE,
            "name": name,
            "uid": f"object-{version}",
            "resourceVersion": version,
        } | metadata
        self.objects[kind, name] = {"metadata": metadata, "spec": spec or {}}
        return self.objects[kind, name]

    async def get(self, kind, namespace, name):
        self.calls.append(kind)
        return self.objects.get((kind, name))

    async def create(self, kind, body):
        self.calls.append(kind)
        token, is_allowed = body["spec"].get("token", ""), body["spec"].get("user") != "powerless"
        verdict = {"allowed": is_allowed, "authenticated": not token.startswith("forged"), "audiences": ["procfab"]}
        return {"status": verdict | {"user": {"username": token}}}

    async def ensure(self, kind, body):
        if self.refusal:
            raise self.refusal
        name, annotations = body["metadata"]["name"], body["metadata"]["annotations"]
        if (kind, name) in self.objects:
            return None
        obj = self.add(kind, name, body["spec"], annotations=annotations)
        await self.world.observe(
            name, obj["metadata"]["uid"], 1, obj["spec"], staged=annotations.get(names.STAGED_INPUT_ANNOTATION)
        )
        return obj

    async def pages(self, kind, namespace, metadata_only):
        if refusal := self.refusal:
            self.refusal = None
            raise refusal
        yield {"items": [obj for (each, _), obj in self.objects.items() if each == kind]}

    async def delete(self, kind, namespace, name):
        del self.objects[kind, name]

    async def call(self, method, path, body, query):
        """The dry run of a false ticket."""
        if self.refusal:
            raise self.refusal

    async def read(self, method, path, query):
        if refusal := self.refusal:
            self.refusal = None
            raise refusal
        return self.logs.get(path.split("/")[-2], b"")


@pytest.fixture
async def world(tmp_path):
    world = World.at(tmp_path / "store.db", limits={"mailbox": 3})
    yield world
    await world.close()


@pytest.fixture
def kubernetes(world):
    return Kubernetes(world)


@pytest.fixture
def wakeups(world):
    return Wakeups(world.kernel)


@pytest.fixture
def throttles(world):
    return Throttles(world.kernel.settings.limits)


@pytest.fixture
async def http(world, kubernetes, wakeups, throttles):
    backend = Backend(world.kernel, wakeups, kubernetes, Cache(), lambda *_: asyncio.sleep(0))
    server = TestServer(application(backend, throttles))
    async with TestClient(server, headers={"Authorization": "Bearer ann"}) as client:
        yield client


@pytest.fixture
def call(http):
    async def call(method, path, **options):
        response = await http.request(method, f"/v1/namespaces/{NAMESPACE}/{path}", **options)
        return response.status, await response.json()

    return call


@pytest.fixture
def resident(world, kubernetes, call):
    """Starts a resident named `chat`."""

    async def resident(handler, **spec):
        await world.contract("chat", handler, **spec)
        kubernetes.add(kinds.CONTRACT, "chat")
        await call("POST", "contracts/chat/runs?resident=true&name=chat")

    return resident

"""What a watch does not bring. The real kopf, against a server on loopback."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import ApiClient, Configuration

from procfab.kube import watching
from procfab.kube.cache import Cache
from procfab.kube.client import Client
from procfab.model import kinds
from procfab.reconciler import duties
from procfab.reconciler.cluster import Cluster
from procfab.reconciler.loop import WATCHED
from tests.support.models import until
from tests.support.settings import settings


class Kubernetes:
    """It has only processes, and its watches say nothing until they expire."""

    def __init__(self, *processes):
        self.processes, self.version = list(processes), 1
        self.kinds = [*WATCHED, kinds.NAMESPACE]
        self.expiry = asyncio.Event()

    async def serve(self, request):
        path = request.path.strip("/").split("/")
        if "watch" in request.query:
            if request.query["resourceVersion"] == "1":
                await self.expiry.wait()
                return web.Response(text=json.dumps({"type": "ERROR", "object": {"code": 410}}) + "\n")
            await asyncio.Event().wait()
        if path == ["api"]:
            return web.json_response({"versions": ["v1"]})
        if path == ["apis"]:
            version = {"version": "v1alpha1"}
            group = {"name": "procfab.dev", "versions": [version], "preferredVersion": version}
            return web.json_response({"groups": [group]})
        if served := [kind for kind in self.kinds if kind.api_version == "/".join(path[1:])]:
            return web.json_response({"resources": list(map(describe, served))})
        names = self.processes if path[-1] == kinds.PROCESS.plural else []
        items = [{"metadata": {"namespace": "team", "name": n, "uid": n, "resourceVersion": "1"}} for n in names]
        return web.json_response({"metadata": {"resourceVersion": str(self.version)}, "items": items})


def describe(kind):
    names = {"name": kind.plural, "kind": kind.name, "singularName": kind.name.lower()}
    return names | {"namespaced": kind.is_namespaced, "verbs": ["list", "watch", "patch"]}


@pytest.fixture
async def kubernetes(tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("token")
    monkeypatch.setattr(watching, "_TOKEN", token)
    kubernetes, app = Kubernetes("kept", "deleted"), web.Application()
    app.router.add_get("/{path:.*}", kubernetes.serve)
    async with TestServer(app) as server:
        kubernetes.connection = Configuration(f"http://127.0.0.1:{server.port}")
        yield kubernetes


async def test_a_deletion_in_a_gap_is_found_once_the_watch_is_back(kubernetes, monkeypatch):
    monkeypatch.setattr(duties, "_RELIST_EVERY", 3600)
    monkeypatch.setattr(duties, "_BETWEEN_RELISTS", 0.01)
    cache, kernel = Cache(), SimpleNamespace(commit_listeners=[], settings=settings())

    async def cached(*names):
        return sorted(obj["metadata"]["name"] for obj in cache.all(kinds.PROCESS)) == list(names)

    async with ApiClient(kubernetes.connection) as api, asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(duties.Duties(Cluster(kernel, Client(api), cache, None, None)).serve())
        watch = tasks.create_task(watching.watch(cache, WATCHED, [], kubernetes.connection, lambda: None))
        await until(lambda: cached("deleted", "kept"))
        await asyncio.sleep(0.2)  # past the lists that follow the first gap, the one before the watch began
        kubernetes.processes, kubernetes.version = ["kept"], 2
        kubernetes.expiry.set()

        await until(lambda: cached("kept"))
        serving.cancel()
        watch.cancel()


async def test_an_operator_does_not_go_on_without_a_kind_that_a_starting_api_server_left_out(kubernetes):
    kubernetes.kinds.remove(kinds.MESSAGE)
    with pytest.raises(watching.CannotWatch, match="does not list agentmessages;"):
        await watching.watch(Cache(), WATCHED, [], kubernetes.connection, lambda: None)

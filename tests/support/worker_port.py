"""The real worker port on loopback, before a world's kernel. A token is its pod's name."""

import json
from contextlib import asynccontextmanager

from aiohttp.test_utils import TestClient, TestServer

from procfab.kernel.observe import processes
from procfab.kernel.pods import pods
from procfab.kube.tokens import TokenReviewer
from procfab.model.process import ProcessSpec
from procfab.model.records import Pod
from procfab.server import workers
from tests.support.apiserver import ApiServer
from tests.support.world import NAMESPACE


def _api_server():
    def issue(request):
        pod = request.body["spec"]["token"]
        extra = {"authentication.kubernetes.io/pod-name": [pod], "authentication.kubernetes.io/pod-uid": [f"uid-{pod}"]}
        user = {"username": f"system:serviceaccount:{NAMESPACE}:{pod}", "extra": extra}
        server.auth.add_token(pod, user, ["workers"])

    server = ApiServer()
    server.interceptors.append(issue)
    return server


@asynccontextmanager
async def worker_port(world, throttles, routes=()):
    tokens = TokenReviewer(_api_server().client(), "workers", throttles.strangers)
    app = workers.application(world.service, tokens, throttles.workers)
    app.add_routes(routes)
    async with TestClient(TestServer(app, handler_cancellation=True)) as http:
        yield http


class ByHand:
    """A worker whose calls a test makes itself."""

    def __init__(self, http, pod):
        self.http, self.pod, self.turn = http, pod, None

    @classmethod
    async def of_new_process(cls, world, http, name, contract, **spec):
        seen = processes.ObservedProcess(NAMESPACE, name, f"uid-{name}", 1, ProcessSpec(contract=contract, **spec))
        process = await world.kernel.run(processes.observe, seen)
        (pod,) = await world.find(Pod, process=process.id)
        await world.kernel.run(pods.record_creation, pod.id, f"uid-{pod.name}")
        await world.kernel.run(pods.record_rights, pod.id)
        return cls(http, pod.name)

    async def take_turn(self):
        await self.call("hello")
        self.turn = (await self.call("next"))[1]["turn"]["id"]
        return self

    async def call(self, name, **body):
        return await self.post(name, json.dumps({"turn": self.turn} | body))

    async def post(self, name, data, **options):
        headers = {"Authorization": f"Bearer {self.pod}"} | options.pop("headers", {})
        response = await self.http.post(f"/worker/v1/{name}", data=data, headers=headers, **options)
        return response.status, await response.json()

"""The worker port's two routes for files. They carry bytes, where its other routes carry JSON."""

from collections.abc import Callable
from functools import partial

from aiohttp import web

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.pods.identity import PodIdentity
from procfab.kernel.worker import files as turn
from procfab.services import files

PATH = "/worker/v1/files"


def mount(app: web.Application, kernel: Kernel, caller: Callable[[web.Request], PodIdentity]) -> None:
    async def put(http: web.Request) -> web.Response:
        pod = caller(http)
        new = files.announced(kernel, http, pod.namespace, http.query.get("name", ""))
        file = await files.receive(kernel, http, new, partial(turn.begin, pod), partial(turn.finish, pod))
        return web.json_response(file.reference)

    async def get(http: web.Request) -> web.StreamResponse:
        return await files.send(kernel, http, await kernel.run(turn.readable, caller(http), http.match_info["id"]))

    app.router.add_post(PATH, put)
    app.router.add_get(PATH + "/{id:[-a-z0-9]{1,80}}", get, allow_head=False)

"""The worker port's two routes for the egress proxy, which calls them with the token of the pod that it serves."""

from collections.abc import Callable

from aiohttp import web
from pydantic import ValidationError

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.pods.identity import PodIdentity
from procfab.kernel.worker import hosts
from procfab.model.fields import explain
from procfab.model.hosts import CONNECTIONS_PATH, GRANT_PATH, Connection
from procfab.model.values import BadValue

PATH = GRANT_PATH
_MAX_BYTES = 8 * 2**10


def mount(app: web.Application, kernel: Kernel, caller: Callable[[web.Request], PodIdentity]) -> None:
    async def grant(http: web.Request) -> web.Response:
        return web.json_response((await kernel.run(hosts.grant, caller(http))).model_dump())

    async def record(http: web.Request) -> web.Response:
        try:
            connection = Connection.model_validate_json(await http.clone(client_max_size=_MAX_BYTES).read())
        except web.HTTPRequestEntityTooLarge:
            raise BadValue(f"a connection's record has at most {_MAX_BYTES:,} bytes") from None
        except ValidationError as error:
            raise BadValue(explain(error, "connection")) from None
        await kernel.run(hosts.record, caller(http), connection)
        return web.json_response({})

    app.router.add_get(GRANT_PATH, grant, allow_head=False)
    app.router.add_post(CONNECTIONS_PATH, record)

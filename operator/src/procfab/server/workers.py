"""The worker port: authenticates pods, and carries the worker protocol over HTTP."""

import json
from collections.abc import Awaitable, Callable

from aiohttp import web

from procfab.examiner.helper import NoHelper
from procfab.kernel.callers import Caller, Fenced, NotYet, TurnOver
from procfab.kernel.desk import Desk
from procfab.kube.client import ApiError
from procfab.kube.tokens import Tokens
from procfab.model.values import BadValue
from procfab.store.connection import StoreError

MAX_BODY_BYTES = 32 * 2**20  # a commit may hold an answer and a state, each at its limit


class Unknown(Exception):
    """The call bears no token of a worker pod."""


_STATUS: dict[type[Exception], int] = {
    BadValue: 400,
    Unknown: 401,
    TurnOver: 409,
    Fenced: 410,
    NotYet: 503,
    StoreError: 503,
    ApiError: 503,
    NoHelper: 503,
}


def application(desk: Desk, tokens: Tokens) -> web.Application:
    async def call(request: web.Request) -> web.Response:
        caller = await identify(tokens, request.headers.get("Authorization", "").removeprefix("Bearer "))
        try:
            body = json.loads(await request.read())
        except (ValueError, RecursionError) as error:
            raise BadValue(f"the body is not JSON: {error}") from None
        return web.json_response(await desk.call(caller, request.match_info["call"], body))

    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[_errors])
    app.router.add_post("/worker/v1/{call}", call)
    return app


async def identify(tokens: Tokens, token: str) -> Caller:
    user = await tokens.user(token) if token else None
    extra = (user or {}).get("extra", {})
    if user is None or "authentication.kubernetes.io/pod-uid" not in extra:
        raise Unknown("this port takes only the token of a worker pod")
    return Caller(
        namespace=user["username"].split(":")[2],
        name=extra["authentication.kubernetes.io/pod-name"][0],
        uid=extra["authentication.kubernetes.io/pod-uid"][0],
    )


@web.middleware
async def _errors(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return web.json_response({"message": f"a call to the kernel has at most {MAX_BODY_BYTES:,} bytes"}, status=413)
    except tuple(_STATUS) as error:
        status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
        return web.json_response({"message": str(error)}, status=status)

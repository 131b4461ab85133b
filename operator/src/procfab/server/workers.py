"""The worker port: authenticates pods, and carries the worker protocol over HTTP."""

import re
from dataclasses import replace

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from procfab import bodies
from procfab.fairness import lanes
from procfab.kernel.engine import streaming
from procfab.kernel.pods.identity import Denied, Fenced, NotYet, PodIdentity, TurnOver
from procfab.kernel.worker.service import WorkerService
from procfab.kube.client import ApiError
from procfab.kube.tokens import TokenReviewer
from procfab.model.refusals import Refused, TooLarge, Unavailable
from procfab.model.scanning import SMALL
from procfab.model.values import BadValue
from procfab.server import worker_files, worker_hosts
from procfab.store.connection import StoreError
from procfab.throttle import REASON, Throttle, Throttled
from procfab.validator.helper import NoHelper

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
    Unavailable: 503,
    TooLarge: 400,
    Denied: 403,
    Refused: 403,
}
_TYPES = {
    400: "invalid_request_error",
    401: "Unauthorized",
    403: "Denied",
    409: "TurnOver",
    410: "Fenced",
    503: "Unavailable",
}
_POD_IDENTITY = web.RequestKey("caller", PodIdentity)


def application(service: WorkerService, tokens: TokenReviewer, throttle: Throttle) -> web.Application:
    """Its middleware also guards the gateway's routes, which are added to it."""

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        pod_identity = await _identify(tokens, token, request.remote)
        if reuses := request.headers.get("Procfab-Reuses"):
            pod_identity = replace(pod_identity, reuses=_count(reuses))
        request[_POD_IDENTITY] = pod_identity
        purpose, namespace = _purpose(request), pod_identity.namespace
        is_heartbeat = purpose == "heartbeat" and (request.content_length or SMALL) < SMALL
        lane = lanes.of_heartbeats(namespace) if is_heartbeat else namespace
        with throttle.admit((pod_identity.uid, purpose), None if purpose == "files" else request), lanes.within(lane):
            if purpose != "gateway":
                return await handler(request)
            async with bodies.room(request, service.kernel.memory, throttle.refusals, lasting=True):
                return await handler(request)

    async def call(request: web.Request) -> web.StreamResponse:
        async with bodies.room(request, service.kernel.memory, throttle.refusals):
            name, then_next = request.match_info["call"], request.query_string == "next"
            reply = await service.call(request[_POD_IDENTITY], name, await bodies.read(request), then_next=then_next)
        return await streaming.reply(service.kernel, request, reply)

    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[_errors, admit])
    worker_files.mount(app, service.kernel, caller)
    worker_hosts.mount(app, service.kernel, caller)
    app.router.add_post("/worker/v1/{call}", call)
    return app


def caller(request: web.Request) -> PodIdentity:
    return request[_POD_IDENTITY]


def _count(header: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", header):
        raise BadValue("Procfab-Reuses must be a whole number")
    return int(header)


def _purpose(request: web.Request) -> str:
    """Each is counted apart, so that a busy worker's heartbeats get through, and its commit while models think."""
    if request.path.startswith(worker_files.PATH):
        return "files"
    if request.path.startswith(worker_hosts.PATH):
        return "hosts"
    call = request.match_info.get("call")
    return "gateway" if call is None else "heartbeat" if call == "heartbeat" else "turn"


async def _identify(tokens: TokenReviewer, token: str, address: str | None) -> PodIdentity:
    user = await tokens.find(token, address) if token else None
    extra = (user or {}).get("extra", {})
    if user is None or "authentication.kubernetes.io/pod-uid" not in extra:
        raise Unknown("this port takes only the token of a worker pod")
    return PodIdentity(
        namespace=user["username"].split(":")[2],
        name=extra["authentication.kubernetes.io/pod-name"][0],
        uid=extra["authentication.kubernetes.io/pod-uid"][0],
    )


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Throttled as error:
        return _refusal(429, REASON, str(error), error.headers)
    except web.HTTPRequestEntityTooLarge:
        return _refusal(413, "invalid_request_error", f"a call has at most {MAX_BODY_BYTES:,} bytes")
    except (web.RequestPayloadError, HttpProcessingError) as error:
        return _refusal(400, "invalid_request_error", f"the body cannot be read: {error}")
    except tuple(_STATUS) as error:
        status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
        linger = {"Procfab-Stay": f"{error.linger:.1f}"} if isinstance(error, Fenced) and error.linger else None
        return _refusal(status, _TYPES[status], str(error), linger)


def _refusal(status: int, type: str, message: str, headers: dict[str, str] | None = None) -> web.Response:
    """The runtime reads `message`, and the models' SDKs the rest."""
    body = {"message": message, "type": "error", "error": {"type": type, "code": type, "message": message}}
    return web.json_response(body, status=status, headers=headers)

"""The route that starts a run."""

from aiohttp import web

from procfab.api import schemas
from procfab.api.access import Right
from procfab.api.routing import PREFIX, ApiCall, Flag, Reply, Route, Waiting, reply
from procfab.kernel.query import reports
from procfab.model import kinds
from procfab.model.fields import Duration, Name, Object
from procfab.model.process import ProcessType
from procfab.services import requests, runs


class Options(Waiting):
    name: Name | None = None
    """The process's name. Default: the contract's, with a suffix."""
    type: ProcessType = ProcessType.EPHEMERAL
    """As in an AgentProcess."""
    resident: Flag = False
    """Whether it stays for further requests. An Ephemeral process that is to stay becomes Scoped."""
    model: Name | None = None
    """Which of the contract's models is the default."""
    ttl_after_finished: Duration | None = None
    """Deletes the process this long after it ends."""


async def start_run(call: ApiCall[Options]) -> web.Response:
    """Starts a process of a contract. The body is its input."""
    key, input = call.key, await call.body()
    run = runs.NewRun(call.namespace, _spec(call), call.user, input, call.query.name, key)
    process, request = await runs.start(call.backend, run)
    request = request and await requests.wait(call.backend, request, call.query.wait)
    shown = schemas.process(await call.kernel.run(reports.of_process, process.id)).model_dump_json(exclude_none=True)
    body = f'{{"process":{shown},"request":{schemas.request_text(request)}}}' if request else f'{{"process":{shown}}}'
    location = f"{PREFIX.format(namespace=call.namespace)}/processes/{process.name}"
    return reply(body, 202 if request and not request.phase.final else 200, location)


def _spec(call: ApiCall[Options]) -> Object:
    spec = call.query.model_dump(mode="json", exclude={"wait", "name"}, exclude_defaults=True)
    if call.query.resident:
        spec.setdefault("type", ProcessType.SCOPED.value)
    return {"contract": call.name} | spec


ROUTES = [
    Route(
        "POST",
        "/contracts/{name}/runs",
        start_run,
        Right("create", kinds.PROCESS),
        {
            200: Reply("The request has ended, in whatever phase, or there is none.", schemas.Run),
            202: Reply("The process exists, and its request is open.", schemas.Run),
        },
        query=Options,
        body={},
        headers=("Idempotency-Key",),
        refusals={
            409: "`AlreadyExists`: another process has that name. `KeyReused`: the key came with another body.",
            422: "`Rejected`: a quota or a policy refuses the object.",
        },
    )
]

"""The route that starts a run."""

from functools import partial

from aiohttp import web

from procfab.api import schemas
from procfab.api.access import Right
from procfab.api.routing import PREFIX, ApiCall, Flag, Reply, Route, Waiting, as_json
from procfab.kernel.query import reports
from procfab.model import kinds
from procfab.model.documents import json_object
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


async def start_run(call: ApiCall[Options]) -> web.StreamResponse:
    """Starts a process of a contract. The body is its input."""
    run = partial(runs.NewRun, call.namespace, _spec(call), call.user, name=call.query.name, key=call.key)
    process, request = await call.with_body(lambda input: runs.start(call.backend, run(input=input)))
    request = request and await requests.wait(call.backend, request, call.query.wait)
    shown = as_json(schemas.process(await call.kernel.run(reports.of_process, process.id)))
    body = json_object({}, process=shown, **({"request": schemas.whole_request(request)} if request else {}))
    location = f"{PREFIX.format(namespace=call.namespace)}/processes/{process.name}"
    return await call.send(body, 202 if request and not request.phase.final else 200, location)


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

"""Starting a run: an AgentProcess, created on the caller's behalf."""

import hashlib
import json
import secrets
from dataclasses import replace

from aiohttp import web

from procfab.api import requests, schemas
from procfab.api.access import Right
from procfab.api.problems import Problem, not_found
from procfab.api.routing import PREFIX, ApiCall, Flag, Reply, Route, Waiting, reply
from procfab.kernel.observe import staged_inputs
from procfab.kernel.query import reports
from procfab.kube.client import ApiError
from procfab.model import kinds, names
from procfab.model.fields import Duration, Name, Object
from procfab.model.process import ProcessType
from procfab.model.values import fits_in_object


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
    if await call.backend.living(kinds.CONTRACT, call.namespace, call.name) is None:
        raise not_found(f'contract "{call.name}" does not exist in namespace "{call.namespace}"')
    obj = await _create(call, key, input)
    call.backend.cache.put(kinds.PROCESS, obj)
    process = await replace(call, name=obj["metadata"]["name"]).process()
    request = await call.kernel.run(reports.own_request, process)
    request = request and await requests.awaited(call, request)
    shown = schemas.process(await call.kernel.run(reports.of_process, process.id)).model_dump_json(exclude_none=True)
    body = f'{{"process":{shown},"request":{schemas.request_text(request)}}}' if request else f'{{"process":{shown}}}'
    location = f"{PREFIX.format(namespace=call.namespace)}/processes/{process.name}"
    return reply(body, 202 if request and not request.phase.final else 200, location)


async def _create(call: ApiCall[Options], key: str | None, input: str | None) -> Object:
    client, spec = call.backend.client, _spec(call)
    intent = secrets.token_hex(16) if key is None else _digest(call.name, call.user, key)
    name = call.query.name or f"{call.name.replace('.', '-')[:50].rstrip('-')}-{intent[:12]}"
    fingerprint = f"{intent}.{_digest(spec, input)}"
    annotations, staged = {names.CREATOR_ANNOTATION: call.user, names.CALL_ANNOTATION: fingerprint}, None
    if input := input or (None if "type" in spec else "null"):  # only an Ephemeral process must have a request
        staged = await call.kernel.run(staged_inputs.put, call.namespace, name, call.user, input)
        annotations[names.STAGED_INPUT_ANNOTATION] = staged
        if fits_in_object(input):
            spec["input"] = json.loads(input)  # for those who read the object; the process gets the staged input's
    metadata = {"namespace": call.namespace, "name": name, "labels": {names.CONTRACT_LABEL: call.name}}
    try:
        created = await client.ensure(
            kinds.PROCESS, {"metadata": metadata | {"annotations": annotations}, "spec": spec}
        )
    except ApiError as error:
        if error.is_transient:  # the object may exist, so its staged input stays
            raise
        await call.kernel.run(staged_inputs.collect, call.namespace, name, staged)
        raise Problem(422, "Rejected", f"Kubernetes refuses the process: {error}") from None
    if created:
        return created
    await call.kernel.run(staged_inputs.collect, call.namespace, name, staged)
    return _if_repeated(await client.get(kinds.PROCESS, call.namespace, name), name, fingerprint)


def _spec(call: ApiCall[Options]) -> Object:
    spec = call.query.model_dump(mode="json", exclude={"wait", "name"}, exclude_defaults=True)
    if call.query.resident:
        spec.setdefault("type", ProcessType.SCOPED.value)
    return {"contract": call.name} | spec


def _if_repeated(obj: Object | None, name: str, fingerprint: str) -> Object:
    """The object that has the name already, if an earlier try of this very call made it."""
    earlier = (obj or {}).get("metadata", {}).get("annotations", {}).get(names.CALL_ANNOTATION, "")
    if obj and earlier == fingerprint:
        return obj
    if earlier.partition(".")[0] == fingerprint.partition(".")[0]:
        message = f'this Idempotency-Key started process "{name}" with another body or other options; use a new key'
        raise Problem(409, "KeyReused", message)
    raise Problem(409, "AlreadyExists", f'process "{name}" exists already; choose another name, or delete it')


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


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

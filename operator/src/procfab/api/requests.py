"""Sending a message, and following a request to its answer."""

import asyncio
import math
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from aiohttp import web

from procfab.api import schemas
from procfab.api.access import Right
from procfab.api.problems import bad_request, not_found
from procfab.api.routing import (
    PREFIX,
    READ,
    ApiCall,
    PageSize,
    Query,
    Reply,
    Route,
    Seconds,
    Waiting,
    Whole,
    paged,
    reply,
)
from procfab.kernel.query import reports
from procfab.kernel.query.reports import Address, Output, RequestReport
from procfab.model import kinds
from procfab.model.values import dump
from procfab.store.connection import StoreError

ID_PATTERN = r"^[-.a-z0-9]{1,64}$"
EVENT_ID_PATTERN = r"^([0-9]{1,12}|end)$"
_KEEP_ALIVE = 15.0  # proxies drop a connection that is silent for a minute, some for half of one
_FIRST_LOOK = 0.25  # the report in hand is a moment old, so a look at once would almost always find the same


class ByPosition(Query):
    after: Whole = 0
    """The `next` of the page before."""
    limit: PageSize = 200
    """The most items for one page."""


class Streaming(Query):
    wait: Seconds | None = None
    """Seconds after which to end the stream, for the client to resume. Default: it goes on until the request ends."""


async def send_message(call: ApiCall[Waiting]) -> web.Response:
    """Puts the body in a process's mailbox. Once this is acknowledged, the message is on disk."""
    backend, key, input = call.backend, call.key, await call.body() or "null"
    obj = await backend.living(kinds.PROCESS, call.namespace, call.name)
    if obj:
        await backend.refresh_contract(call.namespace, obj["spec"]["contract"])
    address = Address(call.namespace, call.name, obj["metadata"]["uid"] if obj else None)
    sent = await backend.once_seen(address, lambda: call.kernel.run(reports.send, address, call.user, input, key))
    report = await awaited(call, sent)
    location = f"{PREFIX.format(namespace=call.namespace)}/processes/{call.name}/requests/{report.request.id}"
    return reply(schemas.request_text(report), 200 if report.phase.final else 202, location)


async def list_requests(call: ApiCall[ByPosition]) -> web.Response:
    """A process's requests, oldest first."""
    process, query = await call.process(), call.query
    found = await call.kernel.run(reports.requests_of, process.id, query.after, query.limit + 1)
    items, next = paged(found, query.limit, lambda report: report.request.position)
    return reply(schemas.RequestList(items=[schemas.request(report) for report in items], next=next))


async def get_request(call: ApiCall[Waiting]) -> web.Response:
    """A request, with its whole answer once it has one."""
    return reply(schemas.request_text(await awaited(call, await _named(call))))


async def cancel_request(call: ApiCall[Query]) -> web.Response:
    """Withdraws a message. One that has ended stays as it is."""
    report = await _named(call)
    return reply(schemas.request_text(await call.kernel.run(reports.cancel, report.request.id, call.user)))


async def stream_events(call: ApiCall[Streaming]) -> web.StreamResponse:
    """A request's output as server-sent events.

    `delta` has `{text}` to append. `reset` voids all the text before it. `phase` has `{phase, reason, message}`.
    `result` has the ended Request, and is the last.
    """
    last = call.http.headers.get("Last-Event-ID", "0")
    if not re.fullmatch(EVENT_ID_PATTERN, last):
        raise bad_request("Last-Event-ID must be the id of an event that this stream sent")
    report = await _named(call)
    if last == "end":
        return web.Response(status=204)
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    # Once the status is out, the only way to fail is to hang up. The client resumes, and then hears why.
    with suppress(ConnectionError, StoreError, reports.Missing):
        await response.prepare(call.http)
        async for text in _events(call, report, int(last)):
            await response.write(text.encode())
    return response


async def awaited(call: ApiCall[Any], report: RequestReport) -> RequestReport:
    """The request once it has ended, or as it stands when the caller's `wait` is over."""

    async def has_ended() -> bool:
        nonlocal report
        report = await call.kernel.run(reports.of_request, report.request.id)
        return report.phase.final

    if call.query.wait and not report.phase.final:
        wakeups, first = call.backend.wakeups, min(call.query.wait, _FIRST_LOOK)
        await wakeups.pause(report.request.id, first)
        if not await wakeups.poll(report.request.id, has_ended, call.query.wait - first):
            await has_ended()
    return report


async def _named(call: ApiCall[Any]) -> RequestReport:
    id = call.http.match_info["id"]
    is_possible = re.fullmatch(ID_PATTERN, id)
    if is_possible and (report := await call.kernel.run(reports.request_named, call.namespace, call.name, id)):
        return report
    await call.process()
    kept = call.kernel.settings.retention.history
    raise not_found(f'process "{call.name}" has no request "{id}"; one that has ended is kept for {kept}')


async def _events(call: ApiCall[Streaming], report: RequestReport, position: int) -> AsyncIterator[str]:
    request, shown = report.request, ""

    async def fresh_output() -> Output | None:
        output = await call.kernel.run(reports.output, request.id, position)
        return output if output.chunks or (output.report and _phase(output.report) != shown) else None

    clock = asyncio.get_running_loop().time
    give_up = math.inf if call.query.wait is None else clock() + call.query.wait
    while not shown or (clock() < give_up and not call.backend.wakeups.is_draining):
        output = await call.backend.wakeups.poll(request.process, fresh_output, min(_KEEP_ALIVE, give_up - clock()))
        if output is None:
            yield ": still here\n\n"
            continue
        if output.chunks:
            position = output.chunks[-1].position
            yield "".join(
                _event("reset", "{}", chunk.position)
                if chunk.text is None
                else _event("delta", f'{{"text":{chunk.text}}}', chunk.position)
                for chunk in output.chunks
            )
        if output.report and _phase(output.report) != shown:
            yield (shown := _phase(output.report))
            if output.report.phase.final:
                yield _event("result", schemas.request_text(output.report), "end")
                return


def _phase(report: RequestReport) -> str:
    return _event(
        "phase", dump({"phase": report.phase, "reason": report.cause.reason, "message": report.cause.message})
    )


def _event(name: str, data: str, id: int | str | None = None) -> str:
    return f"event: {name}\n" + ("" if id is None else f"id: {id}\n") + f"data: {data}\n\n"


_ONE = "/processes/{name}/requests/{id}"
_REQUEST = {200: Reply("The request as it stands.", schemas.Request)}

ROUTES = [
    Route(
        "POST",
        "/processes/{name}/messages",
        send_message,
        Right("create", kinds.MESSAGE),
        {
            200: Reply("The request has ended, in whatever phase.", schemas.Request),
            202: Reply("The request is open.", schemas.Request),
        },
        query=Waiting,
        body={},
        headers=("Idempotency-Key",),
        refusals={
            409: "`ProcessEnded`, or `NotAccepting` from an Ephemeral process. `KeyReused`: with another body.",
            429: "`MailboxFull` or `RateLimited`: send it again after `Retry-After` seconds.",
        },
    ),
    Route(
        "GET",
        "/processes/{name}/requests",
        list_requests,
        READ,
        {200: Reply("A page.", schemas.RequestList)},
        ByPosition,
    ),
    Route("GET", _ONE, get_request, READ, _REQUEST, Waiting),
    Route(
        "POST",
        f"{_ONE}/cancel",
        cancel_request,
        Right("delete", kinds.MESSAGE),
        _REQUEST,
        refusals={409: "`NotAMessage`: only a message can be withdrawn."},
    ),
    Route(
        "GET",
        f"{_ONE}/events",
        stream_events,
        READ,
        {
            200: Reply("The events.", {}, "text/event-stream"),
            204: Reply("The client has had the last event."),
        },
        query=Streaming,
        headers=("Last-Event-ID",),
    ),
]

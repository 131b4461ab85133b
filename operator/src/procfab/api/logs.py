"""A process's log: that of each of its pods in turn, from the store if it is gone and from its node if it is not."""

import asyncio
import re
from datetime import datetime

from aiohttp import web
from pydantic import Field

from procfab.api import schemas
from procfab.api.routing import READ, ApiCall, Query, Reply, Route, Seconds, reply
from procfab.kernel.pods import logs
from procfab.kube.logs import NOTICED_WITHIN, NotNoticed, read_log
from procfab.model.records import Pod
from procfab.rules.conditions import timestamp

_LOOK_EVERY = 0.5
_LINE = re.compile(r"^([0-9T:-]{19})(?:\.([0-9]{1,9}))?(Z|[+-][0-9:]{5}) (.*)$", re.MULTILINE)


class Position(Query):
    after: str = Field("0_0", pattern=r"^[0-9]{1,17}_[0-9]{1,19}$")
    """The `next` of the reply before."""
    wait: Seconds = 0
    """Seconds to wait for a line, if there is none."""


async def get_logs(call: ApiCall[Position]) -> web.Response:
    """What a process's pods have logged, oldest first, those that are gone included."""
    process, clock = await call.process(), asyncio.get_running_loop().time
    give_up = clock() + call.query.wait
    while not ((log := await _read(call, process.id)).items or log.ended or clock() >= give_up):
        if call.backend.wakeups.is_draining:
            break
        await asyncio.sleep(_LOOK_EVERY)
    return reply(log)


async def _read(call: ApiCall[Position], process: str) -> schemas.Log:
    """A line's place is when its pod was claimed, in microseconds, then when it was written, in nanoseconds."""
    pod_time, _, line_time = call.query.after.partition("_")
    last = after = (int(pod_time), int(line_time))
    since = (after[0] - 1) / 1e6
    sources = await call.kernel.run(logs.sources, process, since)
    texts = {}
    for pod in sources.pods:
        claimed_at = pod.claimed_at or 0
        start = timestamp(after[1] // 10**9) if round(claimed_at * 1e6) == after[0] else None
        texts[claimed_at, pod.name] = (await _from_node(call, pod, start)).decode(errors="replace")
    # A log is kept before its pod is removed, so asking in this order misses none.
    for pod_key, text in (await call.kernel.run(logs.kept, process, since)).items():
        texts[pod_key] = texts.get(pod_key) or text
    lines = []
    for (claimed_at, name), text in sorted(texts.items()):
        for second, fraction, zone, words in _LINE.findall(text):
            whole = int(datetime.fromisoformat(second + zone).timestamp())
            place = (round(claimed_at * 1e6), whole * 10**9 + int(fraction.ljust(9, "0")))
            if place > after:
                last = max(last, place)
                lines.append(schemas.Line(pod=name, time=f"{second}.{fraction or 0}{zone}", text=words))
    return schemas.Log(items=lines, next=f"{last[0]}_{last[1]}", ended=sources.ended)


async def _from_node(call: ApiCall[Position], pod: Pod, since: str | None) -> bytes:
    """A worker that the kernel has heard from has a log, whatever its node says so far."""
    for _ in range(round(NOTICED_WITHIN / _LOOK_EVERY)):
        try:
            return await read_log(call.backend.client, pod.namespace, pod.name, since)
        except NotNoticed:
            if pod.seen_at is None:
                break
            await asyncio.sleep(_LOOK_EVERY)
    return b""


ROUTES = [Route("GET", "/processes/{name}/logs", get_logs, READ, {200: Reply("The lines.", schemas.Log)}, Position)]

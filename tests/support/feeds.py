"""Following the live reads, as a console does."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

from procfab.api.overview import OpenDecisions, RunChanges, RunSummary
from procfab.api.timelines import TimelineReady, TimelineRows
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.query import runs
from procfab.kernel.query.timelines import Top
from procfab.services import overview, timelines
from procfab.services.backend import Backend
from tests.support.world import NAMESPACE

_SHAPES = {"rows": TimelineRows, "runs": RunChanges, "decisions": OpenDecisions}


def backend_of(kernel):
    return Backend(kernel, Wakeups(kernel), None, None, None)


class Viewer:
    """Holds each event to its schema, and keeps what the events add up to."""

    def __init__(self, chunks):
        self.events, self.rows, self.ready, self.open = [], {}, None, None
        self._heard = asyncio.Event()
        self.task = asyncio.create_task(self._read(chunks))
        self.task.add_done_callback(lambda _: self._heard.set())

    async def _read(self, chunks):
        unread = b""
        async for chunk in chunks:
            *blocks, unread = (unread + chunk).split(b"\n\n")
            for block in (each for each in blocks if not each.startswith(b":")):
                name, data = block.decode().removeprefix("event: ").split("\ndata: ")
                self._take(name, json.loads(data))
            self._heard.set()

    def _take(self, name, data):
        self.events.append(name)
        if data:
            _SHAPES.get(name, TimelineReady).model_validate(data)
        for row in data.get("items", ()):
            assert row.get("parent") in (None, *self.rows)
            self.rows[row["name"]] = row
        for removed in data.get("removed", ()):
            self.rows.pop(removed, None)
        self.ready = data if name == "ready" else self.ready
        self.open = data.get("open", self.open)

    async def until(self, holds):
        async with asyncio.timeout(30):
            while not holds():
                assert not self.task.done(), f"the stream has ended: {self.task.result()}"
                self._heard.clear()
                await self._heard.wait()

    async def ended(self):
        await asyncio.wait_for(self.task, 30)

    def kinds(self, name):
        return [kind for kind, _ in self.rows[name]["spans"]] if name in self.rows else None


@asynccontextmanager
async def viewing(chunks):
    viewer = Viewer(chunks)
    try:
        await viewer.until(lambda: viewer.ready is not None)
        yield viewer
    finally:
        viewer.task.cancel()
        await asyncio.wait([viewer.task])


@asynccontextmanager
async def timeline(backend, process, request=None):
    chunks = timelines.follow(backend, NAMESPACE, Top(process.id, request), 3600)
    async with aclosing(chunks), viewing(chunks) as viewer:
        yield viewer


@asynccontextmanager
async def changes(backend):
    async with aclosing(overview.follow(backend, NAMESPACE, 3600)) as chunks, viewing(chunks) as viewer:
        yield viewer


async def listed(backend, after=None, limit=200, **wanted):
    ids, next = await overview.page(backend, NAMESPACE, runs.Selection(**wanted), after, limit)
    return [
        RunSummary.model_validate_json(each) for each in await backend.kernel.run(runs.summaries, NAMESPACE, ids)
    ], next

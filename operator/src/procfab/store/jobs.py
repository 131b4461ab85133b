"""SQLite's transactions, which run one after another. A batch of them shares a commit.

A batch ends once it has cost enough, so a job waits for one batch and one job of each other lane, whatever their
backlogs. A call is several jobs in a row, though. So while other tenants have been at work lately, one lane may fill
only part of a batch. And lanes that have had a costly job lately join no other's batch, and all rest after each
such job for as long again. The others' calls get through in the gaps.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import Context

from procfab.fairness import lanes
from procfab.store.base import Change, T
from procfab.store.queue import Job, Queue

_MAX_JOBS = 32
_MAX_COST = 400  # bounds how long the event loop goes unserved
_MAX_COST_IN_COMPANY = 100  # of one lane's jobs
_COSTLY = 120
_LATELY = 5.0
_LONGEST_REST = 1.0  # a longer commit was waiting for the database


class Batch:
    def __init__(self, take: Callable[[list[Job]], Job | None], first: Job) -> None:
        self.jobs = [first]
        self._take: Callable[[list[Job]], Job | None] | None = take

    def filling(self) -> Iterator[Job]:
        """Each job to run. The first time, it takes further jobs for as long as those that have run cost little."""
        yield from self.jobs.copy()
        take, self._take = self._take, None
        while take and (job := take(self.jobs)):
            self.jobs.append(job)
            yield job


class Jobs:
    def __init__(self, commit: Callable[[Batch], Awaitable[None]]) -> None:
        """`commit` gives each job of a batch its value or its error."""
        self._commit = commit
        self.waiting = Queue()
        self._costly: dict[str, float] = {}  # lanes, and when each last had a costly job
        self._rest_until = 0.0
        self._latest: OrderedDict[str, float] = OrderedDict()  # the two tenants that submitted last, and when
        self._has_arrival = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None

    async def submit(self, change: Change[T], committed: Callable[[T], None]) -> T:
        loop, lane = asyncio.get_running_loop(), lanes.current()
        reply: asyncio.Future[T] = loop.create_future()
        self.waiting.put(Job(change, committed, reply, lane))
        if lanes.is_a_tenants(lane):
            self._latest.pop(lane, None)
            self._latest[lane] = loop.time()
        if len(self._latest) > 2:
            self._latest.popitem(last=False)
        self._has_arrival.set()
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write(), context=Context())
        return await reply

    async def drain(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer])

    async def _write(self) -> None:
        clock = asyncio.get_running_loop().time
        while self.waiting.lanes:
            began = clock()
            self._costly = {lane: at for lane, at in self._costly.items() if at > began - _LATELY}
            if first := self.waiting.take(lambda lane: lane not in self._costly or clock() >= self._rest_until):
                await self._commit(batch := Batch(self._take_another, first))
                for job in batch.jobs:
                    job.answer()
                    if job.cost >= _COSTLY and self._has_company(job.lane):
                        self._costly[job.lane], self._rest_until = began, clock() + min(clock() - began, _LONGEST_REST)
                del batch, first, job  # their values may be large
                await asyncio.sleep(0)
            else:
                self._has_arrival.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._rest_until):
                        await self._has_arrival.wait()

    def _take_another(self, done: list[Job]) -> Job | None:
        lane = done[-1].lane
        is_full = len(done) >= _MAX_JOBS or sum(job.cost for job in done) >= _MAX_COST
        has_had_its_share = sum(job.cost for job in done if job.lane == lane) >= _MAX_COST_IN_COMPANY
        if is_full or (has_had_its_share and self._has_company(lane)):
            return None
        return self.waiting.take(lambda other: other not in self._costly or other == done[0].lane)

    def _has_company(self, lane: str) -> bool:
        since = asyncio.get_running_loop().time() - _LATELY
        return any(other != lane and at > since for other, at in self._latest.items())

"""Makes the tool calls that the kernel has recorded, and gives it their outcomes.

Every replica lines up for each call, and the first to claim it makes it. So one that stops strands none.
"""

import asyncio
import logging
import uuid
from collections.abc import Coroutine
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from procfab.gateway.tools.servers import Servers
from procfab.kernel import tool_calls
from procfab.kernel.callers import Caller
from procfab.kernel.core import Kernel
from procfab.kernel.cues import Cue, Topic
from procfab.kernel.facts import ToolCallDue
from procfab.kernel.meter import insist
from procfab.kernel.tool_calls import AwaitingApproval, Failure, Job
from procfab.model import protocol
from procfab.model.fields import Object
from procfab.model.reasons import Cause

T = TypeVar("T")

_ASK_AGAIN = 1.0  # whether a person has decided
CALLS_PER_SERVER = 32  # each server has its own line, so a slow one holds up no other

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, kernel: Kernel, servers: Servers) -> None:
        self._kernel = kernel
        self._servers = servers
        self._lines: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_claiming = True

    async def __aenter__(self) -> Self:
        self._kernel.watchers.append(self._hear)
        await self._line_up_unclaimed()
        return self

    async def __aexit__(self, *_: object) -> None:
        """The next operator makes the calls that were in line, and reports those under way as unknown."""
        self._kernel.watchers.remove(self._hear)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    def stop_claiming(self) -> None:
        self._is_claiming = False

    async def call(self, caller: Caller, args: protocol.Tool) -> Object | Failure | Cause:
        """For a caller that stays on the line. If it hangs up, a call that has begun is still seen through."""
        id, line = uuid.uuid4().hex, self._line(args.server)
        task, waiting = None, None
        try:
            while True:
                await line.acquire()  # for one look at a time: a person may take hours, and the line is shared
                task = self._spawn(self._make_direct(caller, id, args, waiting))
                task.add_done_callback(lambda _: line.release())
                if not isinstance(outcome := await asyncio.shield(task), AwaitingApproval):
                    return outcome
                waiting = outcome
                await asyncio.sleep(_ASK_AGAIN)
        except BaseException:
            if task:
                self._spawn(self._abandon(id, task))
            raise

    def _hear(self, cues: list[Cue]) -> None:
        for cue in cues:
            if cue.topic is Topic.CALL:
                server, _, call = cue.name.rpartition("/")
                self._spawn(self._make_due(ToolCallDue(call, server)))
            elif cue.topic is Topic.EVERYTHING:
                self._spawn(self._line_up_unclaimed())

    async def _line_up_unclaimed(self) -> None:
        for due in await insist(lambda: self._kernel.run(tool_calls.unclaimed)):
            self._spawn(self._make_due(due))

    async def _make_due(self, due: ToolCallDue) -> None:
        async with self._line(due.server):
            if self._is_claiming and (job := await insist(lambda: self._kernel.run(tool_calls.claim, due.call))):
                await self._make(job)

    async def _make_direct(
        self, caller: Caller, id: str, args: protocol.Tool, waiting: AwaitingApproval | None
    ) -> Object | Failure | Cause | AwaitingApproval:
        if waiting:
            job = await self._kernel.run(tool_calls.resume_direct, caller, id, waiting)
        else:
            job = await self._kernel.run(tool_calls.begin_direct, caller, id, args)
        return await self._make(job) if isinstance(job, Job) else job

    async def _abandon(self, id: str, last_look: asyncio.Task[Any]) -> None:
        """Withdraws the call and its question, unless the last look saw it through."""
        await asyncio.wait([last_look])
        if not last_look.cancelled():
            failure = Failure("ToolError", "its caller went away before it was made")
            await insist(lambda: self._kernel.run(tool_calls.finish, id, failure))

    async def _make(self, job: Job) -> Object | Failure:
        try:
            outcome = await self._servers.call(job)
        except Exception:
            log.exception("a tool call failed in the gateway", extra={"server": job.server})
            outcome = Failure("OutcomeUnknown", "the gateway failed during the call; the operator's log says why")
        await asyncio.shield(insist(lambda: self._kernel.run(tool_calls.finish, job.id, outcome)))
        return outcome

    def _line(self, server: str) -> asyncio.Semaphore:
        return self._lines.setdefault(server, asyncio.Semaphore(CALLS_PER_SERVER))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

"""Transactions that wait their turn. They run in the order of their arrival, and those that wait share a commit."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from procfab.store.base import Change, T

_BATCH = 32  # bounds how long the event loop goes unserved, and how long other replicas wait


@dataclass(eq=False)
class Job:
    change: Change[Any]
    committed: Callable[[Any], None]
    reply: asyncio.Future[Any]
    value: Any = None
    error: Exception | None = None

    def answer(self) -> None:
        if self.error is None:
            asyncio.get_running_loop().call_soon(self.committed, self.value)
        if self.reply.cancelled():
            return
        if self.error is None:
            self.reply.set_result(self.value)
        else:
            self.reply.set_exception(self.error)


class Jobs:
    def __init__(self, commit: Callable[[list[Job]], Awaitable[None]]) -> None:
        """`commit` gives each job of a batch its value or its error."""
        self._commit = commit
        self._waiting: list[Job] = []
        self._writer: asyncio.Task[None] | None = None

    async def submit(self, change: Change[T], committed: Callable[[T], None]) -> T:
        reply: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(Job(change, committed, reply))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return await reply

    def refuse_waiting(self, error: Callable[[], Exception]) -> None:
        refused, self._waiting = self._waiting, []
        for job in refused:
            job.error = error()
            job.answer()

    async def drain(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer])

    async def _write(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
            await self._commit(batch)
            for job in batch:
                job.answer()
            await asyncio.sleep(0)

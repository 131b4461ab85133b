"""A turn's traffic with the kernel: sending its effects, and waiting, parked or not, for the slow ones."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from procfab_worker import values
from procfab_worker.activity import Activity
from procfab_worker.journal import Journal
from procfab_worker.protocol import EFFECTS, Link, Message

MAX_BATCH_BYTES = 16 * 1024 * 1024  # half of what the kernel takes in a body
SLOW_KINDS = tuple(kind for kind, finishes in EFFECTS.items() if finishes == "slow")
FIRST_RECHECK_SECONDS = 0.005
MAX_RECHECK_SECONDS = 0.5


class Exchange:
    def __init__(self, link: Link, turn: object, journal: Journal, activity: Activity) -> None:
        self._link = link
        self._turn = turn
        self._journal = journal
        self._activity = activity
        self._queue: deque[tuple[Message, asyncio.Event]] = deque()
        self._any_queued = asyncio.Event()
        self._all_sent = asyncio.Event()
        self._all_sent.set()
        self._open: set[str] = set()
        self._any_open = asyncio.Event()

    def submit(self, effect: Message) -> asyncio.Event:
        """Queue an effect. The event is set once the journal has the kernel's reply."""
        self._queue.append((effect, sent := asyncio.Event()))
        self._any_queued.set()
        self._all_sent.clear()
        if effect["kind"] in SLOW_KINDS:
            self._open.add(effect["key"])
            self._any_open.set()
        return sent

    def stop_watching(self) -> None:
        self._open.clear()

    async def flush(self) -> None:
        """Return once the kernel has all that was submitted, and the journal has its replies."""
        while not self._all_sent.is_set():
            await self._all_sent.wait()

    async def send(self) -> None:
        """Runs for as long as the turn does."""
        while True:
            await self._any_queued.wait()
            await self._activity.settle()  # let concurrent branches join the batch
            batch = self._take_batch()
            await self._call("effects", effects=[effect for effect, _ in batch])
            for _, sent in batch:
                sent.set()
            if not self._queue:
                self._any_queued.clear()
                self._all_sent.set()

    async def watch(self, before_parking: Callable[[], Awaitable[None]]) -> None:
        """Keep a `wait` call open while the handler awaits a slow effect. Runs for as long as the turn does."""
        while True:
            await self._any_open.wait()
            await self.flush()
            await self._journal.drained.wait()
            await self._activity.settle()
            if not self._all_sent.is_set() or not self._journal.drained.is_set():
                continue
            self._open = set(filter(self._journal.is_awaited, self._open))
            if not self._open:
                self._any_open.clear()
                continue
            if self._can_park():
                await before_parking()
            await self._wait(park=self._can_park())

    async def _wait(self, *, park: bool) -> None:
        """One `wait` call, given up if `park` stops being the truth."""
        call = asyncio.create_task(self._call("wait", park=park))
        delay = FIRST_RECHECK_SECONDS
        try:
            while not call.done() and self._can_park() == park:
                await asyncio.wait([call], timeout=delay)
                delay = min(delay * 2, MAX_RECHECK_SECONDS)
        finally:
            if not call.cancel():
                call.result()

    def _can_park(self) -> bool:
        quiet = self._all_sent.is_set() and self._journal.drained.is_set()
        return quiet and bool(self._open) and self._activity.is_blocked()

    def _take_batch(self) -> list[tuple[Message, asyncio.Event]]:
        batch: list[tuple[Message, asyncio.Event]] = []
        size = 0
        while self._queue:
            size += len(values.encode(self._queue[0][0]))
            if batch and size > MAX_BATCH_BYTES:
                break
            batch.append(self._queue.popleft())
        return batch

    async def _call(self, name: str, **fields: object) -> None:
        reply = await self._link.call(name, {"turn": self._turn, "after": self._journal.after, **fields})
        self._journal.receive(reply["finished"])

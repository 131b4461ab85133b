"""A turn's finished effects, and the order in which the handler learns of them.

The kernel numbers effects as they finish. They are handed over by that number, one at a time, and the handler runs as
far as it can between two. A replay has all the results from the start, and still sees them arrive as they first did.
"""

import asyncio
import heapq
from collections import Counter
from collections.abc import Callable
from typing import Any

from procfab_worker import values
from procfab_worker.activity import Activity, Pending
from procfab_worker.protocol import Message

# How long a busy handler gets to ask for the next result in order, before it is taken to have gone another way.
PATIENCE_SECONDS = 10.0
RECHECK_SECONDS = 0.005


class Journal:
    def __init__(self, activity: Activity) -> None:
        self.after = 0  # the highest order received
        self.asked: set[str] = set()
        self.drained = asyncio.Event()  # all that was both asked for and finished is handed over
        self.drained.set()
        self._activity = activity
        self._occurrences: Counter[str] = Counter()
        self._finished: dict[str, Message] = {}
        self._waiters: dict[str, list[Pending]] = {}
        self._due: list[tuple[int, str]] = []  # a heap
        self._any_due = asyncio.Event()
        self._handed_over: set[str] = set()
        self._position = 0  # the highest order handed over
        self._diverged = False

    def key(self, kind: str, args: object) -> str:
        """Name an effect by what it is rather than by when it came, so that branches may interleave differently."""
        stem = f"{kind}:{values.digest(args)}"
        self._occurrences[stem] += 1
        return f"{stem}:{self._occurrences[stem]}"

    def recorded_key(self, key: str, kind: str, fits: Callable[[Any], bool]) -> str:
        """`key` if it has finished. Otherwise the earliest finished effect that was not asked for and fits, if any."""
        if key in self._finished:
            return key
        spare = (effect for name, effect in self._finished.items() if name not in self.asked)
        fitting = [e for e in spare if e["key"].startswith(f"{kind}:") and e.get("value") and fits(e["value"])]
        return str(min(fitting, key=lambda effect: effect["order"])["key"]) if fitting else key

    def has_finished(self, key: str) -> bool:
        return key in self._finished

    def is_awaited(self, key: str) -> bool:
        return any(not waiter.done() for waiter in self._waiters.get(key, ()))

    def receive(self, finished: list[Message]) -> None:
        """Take effects from the kernel. Calls that overlap report the same ones."""
        for effect in finished:
            if (key := effect["key"]) not in self._finished:
                self._finished[key] = effect
                self.after = max(self.after, effect["order"])
                if key in self.asked:
                    self._make_due(key)

    def ask(self, key: str) -> None:
        if key not in self.asked:
            self.asked.add(key)
            if key in self._finished:
                self._make_due(key)

    async def outcome(self, key: str) -> Message:
        """A copy of the finished effect, when its time has come."""
        self.ask(key)
        if key not in self._handed_over:
            waiter = Pending()
            self._waiters.setdefault(key, []).append(waiter)
            await waiter
        effect: Message = values.copy(self._finished[key])
        return effect

    async def hand_over(self) -> None:
        """Runs for as long as the turn does."""
        while True:
            await self._any_due.wait()
            await self._activity.settle()
            await self._wait_out_gap()
            order, key = heapq.heappop(self._due)
            self._position = max(self._position, order)
            self._handed_over.add(key)
            for waiter in self._waiters.pop(key, ()):
                if not waiter.done():
                    waiter.set_result(None)
            if not self._due:
                self._any_due.clear()
                self.drained.set()

    def _make_due(self, key: str) -> None:
        heapq.heappush(self._due, (self._finished[key]["order"], key))
        self._any_due.set()
        self.drained.clear()

    async def _wait_out_gap(self) -> None:
        """If the next in order has not been asked for, a branch that is busy may yet do so."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + PATIENCE_SECONDS
        while not self._diverged and self._due[0][0] > self._position + 1:
            if self._activity.is_blocked() or clock() > deadline:
                self._diverged = True
            else:
                await asyncio.sleep(RECHECK_SECONDS)
                await self._activity.settle()

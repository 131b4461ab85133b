"""One budget for the bodies and values that calls hold in memory.

A lane may hold twice as much as it leaves free. So one alone gets two thirds, two get two fifths each, and however many
are busy, there is room for a newcomer's ordinary call.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from procfab.fairness import lanes

UNCOUNTED = 16 * 2**10  # no more than a connection's own buffers, and enough for any heartbeat


class NoRoom(Exception):
    pass


@dataclass(eq=False)
class _Claim:
    size: int
    granted: asyncio.Future[None]


class MemoryBudget:
    def __init__(self, total: int) -> None:
        self.total = total
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[_Claim]] = {}

    @property
    def held(self) -> int:
        return self._held.total()

    @asynccontextmanager
    async def hold(self, size: int, patience: float | None = None) -> AsyncIterator[Callable[[int], None]]:
        """Waits for room, or raises `NoRoom`. Yields a function that lowers the size, once it is known to be less."""
        lane, claim = lanes.current(), _Claim(size, asyncio.get_running_loop().create_future())

        def shrink(to: int) -> None:
            if claim.granted.done() and to < claim.size:
                self._held -= Counter({lane: claim.size - to})
                claim.size = to
                self._grant()

        if size <= UNCOUNTED:
            yield shrink
            return
        self._waiting.setdefault(lane, deque()).append(claim)
        self._grant()
        try:
            if not claim.granted.done():
                await asyncio.wait([claim.granted], timeout=patience)
            if not claim.granted.done():
                raise NoRoom
            yield shrink
        finally:
            if claim.granted.done():
                shrink(0)
            else:
                self._withdraw(lane, claim)
                self._grant()

    def _grant(self) -> None:
        """A lane's claims are granted in order, and the lane that holds least goes first."""
        while fitting := [lane for lane, claims in self._waiting.items() if self._fits(lane, claims[0].size)]:
            lane = min(fitting, key=self._held.__getitem__)
            claim = self._waiting[lane][0]
            self._withdraw(lane, claim)
            self._held[lane] += claim.size
            claim.granted.set_result(None)

    def _fits(self, lane: str, size: int) -> bool:
        """A lane that holds nothing may take all that is free, and the first claim of all fits whatever its size."""
        left = self.total - self.held - size
        return self._held[lane] + size <= 2 * left if self._held[lane] else left >= 0 or not self._held

    def _withdraw(self, lane: str, claim: _Claim) -> None:
        self._waiting[lane].remove(claim)
        if not self._waiting[lane]:
            del self._waiting[lane]

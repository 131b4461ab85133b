"""A queue of names to look at: without duplicates, with deadlines and backoff, and fair between lanes."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from procfab.validator.lanes import StillValidating

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY = 0.05
_LAST_RETRY = 15.0

log = logging.getLogger(__name__)


class Queue(Generic[K]):
    """A key is never handled twice at once. Lanes take turns, so a thousand keys in one do not hold up another."""

    def __init__(self, lane_of: Callable[[K], Hashable]) -> None:
        self.errors = 0
        self._lane_of = lane_of
        self._lanes: OrderedDict[Hashable, OrderedDict[K, None]] = OrderedDict()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._deferred: set[K] = set()
        self._failures: dict[K, int] = {}
        self._ready = asyncio.Semaphore(0)

    def __len__(self) -> int:
        return len(self._wanted)

    @property
    def deferred(self) -> int:
        return len(self._deferred)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._line_up(key)

    def add_within(self, key: K, delay: float) -> None:
        """However often this is called, the key is added once for each `delay`."""

        def due() -> None:
            self._deferred.discard(key)
            self.add(key)

        if key not in self._deferred:
            self._deferred.add(key)
            asyncio.get_running_loop().call_later(delay, due)

    async def serve(self, handle: Callable[[K], Awaitable[float | None]]) -> None:
        """One worker. `handle` returns the seconds after which the key needs another look, if it does."""
        while True:
            key = await self._take()
            try:
                delay = await handle(key)
                self._failures.pop(key, None)
            except Exception as error:
                delay = self._back_off(key, error)
            self._active.discard(key)
            if key in self._wanted:
                self._line_up(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(max(delay, 0), self.add, key)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def _line_up(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self._lanes.setdefault(self._lane_of(key), OrderedDict())[key] = None
        self._ready.release()

    async def _take(self) -> K:
        await self._ready.acquire()
        lane, keys = self._lanes.popitem(last=False)
        key, _ = keys.popitem(last=False)
        if keys:
            self._lanes[lane] = keys
        self._wanted.discard(key)
        self._active.add(key)
        return key

    def _back_off(self, key: K, error: Exception) -> float:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        if not isinstance(error, StillValidating):
            self.errors += 1
            is_expected, about = hasattr(error, "is_transient"), {"object": str(key), "failures": failures}
            log.warning("will retry: %s", error, exc_info=not is_expected, extra=about)
        elif error.done:
            error.done.add_done_callback(lambda done: None if done.result() else self.add(key))  # a failure backs off
        return min(_FIRST_RETRY * 2.0 ** min(failures, 16), _LAST_RETRY)

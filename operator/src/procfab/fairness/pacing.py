"""Spreads a lane's work on the event loop, with as much time left between its pieces for everything else.

For a long computation a thread would not do: it holds the interpreter lock, which the loop must then win back after
every system call.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from procfab.fairness import lanes
from procfab.model.scanning import Steps

T = TypeVar("T")

_SLICE = 0.005
_STAGGERED_AT_ONCE = 4
_THROTTLED_AT_ONCE = 2
_LONGEST_THROTTLING = 1.0  # the end of a turn waits for its output
_LONGEST_REST = 0.05  # a longer call was waiting for the database


@dataclass
class _Turns:
    of_loop: asyncio.Lock = field(default_factory=asyncio.Lock)
    of_lane: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    gates: WeakValueDictionary[str, asyncio.Semaphore] = field(default_factory=WeakValueDictionary)
    throttles: WeakValueDictionary[str, asyncio.Semaphore] = field(default_factory=WeakValueDictionary)
    rest_until: float = 0.0


_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


def _turns_of(loop: asyncio.AbstractEventLoop) -> _Turns:
    return _turns.get(loop) or _turns.setdefault(loop, _Turns())


async def paced(steps: Steps[T]) -> T:
    """A lane has one computation under way, which bounds the copies that it holds. Lanes take a slice in turn."""
    loop = asyncio.get_running_loop()
    turns = _turns_of(loop)
    async with turns.of_lane.setdefault(lanes.current(), asyncio.Lock()):
        while True:
            async with turns.of_loop:
                await asyncio.sleep(turns.rest_until - loop.time())
                began = time.perf_counter()
                try:
                    while time.perf_counter() - began < _SLICE:
                        next(steps)
                except StopIteration as end:
                    return cast(T, end.value)
                finally:
                    turns.rest_until = loop.time() + time.perf_counter() - began


async def stagger() -> None:
    """Lets a few of a lane's tasks go on in each round of the event loop, which serves all that is ready in one."""
    loop = asyncio.get_running_loop()
    gate = _turns_of(loop).gates.setdefault(lanes.current(), asyncio.Semaphore(_STAGGERED_AT_ONCE))
    await gate.acquire()
    loop.call_soon(gate.release)


@asynccontextmanager
async def throttled() -> AsyncIterator[None]:
    """For calls that carry more if they wait longer. A lane has a few under way, each followed by a rest as long."""
    loop = asyncio.get_running_loop()
    throttle = _turns_of(loop).throttles.setdefault(lanes.current(), asyncio.Semaphore(_THROTTLED_AT_ONCE))
    has_place = False
    with suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_THROTTLING):
            has_place = await throttle.acquire()
    began = loop.time()
    try:
        yield
    finally:
        if has_place:
            loop.call_later(min(loop.time() - began, _LONGEST_REST), throttle.release)

"""Runs long computations on the event loop in slices, with as much time left between them for everything else.

A thread would not do: it holds the interpreter lock, which the loop must then win back after every system call.
"""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TypeVar, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from procfab.fairness import lanes
from procfab.model.scanning import Steps

T = TypeVar("T")

_SLICE = 0.005


@dataclass
class _Turns:
    of_loop: asyncio.Lock = field(default_factory=asyncio.Lock)
    of_lane: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    rest_until: float = 0.0


_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


async def paced(steps: Steps[T]) -> T:
    """A lane has one computation under way, which bounds the copies that it holds. Lanes take a slice in turn."""
    loop = asyncio.get_running_loop()
    turns = _turns.setdefault(loop, _Turns())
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

"""The memory that one call's reply holds, from its first large part until it is stored and passed on."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from procfab.fairness.memory import MemoryBudget


class Room:
    """The SDK's task takes it and the caller's task closes it, in either order."""

    def __init__(self, memory: MemoryBudget) -> None:
        self.size = 0
        self._memory = memory
        self._held = AsyncExitStack()
        self._shrink: Callable[[int], None] = lambda _: None
        self._is_closed = False

    async def grow(self, size: int) -> None:
        """It holds nothing while it waits, so two calls cannot wait for each other."""
        if size <= self.size:
            return
        await self._release()
        self._shrink, self.size = await self._held.enter_async_context(self._memory.hold(size)), size
        if self._is_closed:
            await self._release()

    def shrink(self, size: int) -> None:
        self.size = min(self.size, size)
        self._shrink(self.size)

    async def aclose(self) -> None:
        self._is_closed = True
        await self._release()

    async def _release(self) -> None:
        self.size = 0
        await self._held.aclose()

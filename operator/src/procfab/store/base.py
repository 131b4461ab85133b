"""What the kernel needs of a store."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from procfab.store.transaction import Transaction

T = TypeVar("T")
Change = Callable[[Transaction], T]


class Store(Protocol):
    identity: str

    async def transact(self, change: Change[T], committed: Callable[[T], None], *, only_reads: bool = False) -> T:
        """Runs `change` as if alone, and returns once it is durable. If it raises, nothing of it is kept.

        `change` may run more than once and must touch only the transaction. `committed` is called on the event loop,
        even if the caller was cancelled meanwhile, and before that caller's next transaction runs. One that
        `only_reads` waits for no lock.
        """

    def is_overloaded(self, lane: str) -> bool:
        """Whether the lane should be given no further work for now."""

    async def close(self) -> None: ...

"""The store's latency and errors, as its callers meet them."""

from collections.abc import Callable

from prometheus_client import Counter, Histogram

from procfab.store.base import Change, Store, T
from procfab.store.connection import StoreError

_LATENCIES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class TimedStore:
    def __init__(self, store: Store) -> None:
        self.identity = store.identity
        self.latency = Histogram(
            "procfab_store_transaction_seconds",
            "From asking for a transaction to its commit.",
            buckets=_LATENCIES,
            registry=None,
        )
        self.errors = Counter("procfab_store_errors", "Transactions that the store could not commit.", registry=None)
        self._store = store

    async def transact(self, change: Change[T], committed: Callable[[T], None], *, only_reads: bool = False) -> T:
        with self.latency.time(), self.errors.count_exceptions(StoreError):
            return await self._store.transact(change, committed, only_reads=only_reads)

    def is_overloaded(self, lane: str) -> bool:
        return self._store.is_overloaded(lane)

    async def close(self) -> None:
        await self._store.close()

"""Lets the transaction that a call waits for also do what that call would do next. It only saves a transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from procfab.kernel.engine.advance import advance_all
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import Process, Request

T = TypeVar("T")


class Handovers:
    def __init__(self) -> None:
        self._expected: dict[str, tuple[Callable[[UnitOfWork], Any], list[Any]]] = {}

    @contextmanager
    def expect(self, id: str, look: Callable[[UnitOfWork], T | None]) -> Iterator[list[T]]:
        """`look` runs when that process's turn changes, or that request ends. The list gets what it finds."""
        found: list[T] = []
        self._expected[id] = own = look, found
        try:
            yield found
        finally:
            if self._expected.get(id) is own:
                del self._expected[id]

    def offer(self, work: UnitOfWork) -> list[Callable[[], None]]:
        """Returns what to call once it has committed."""
        deliveries: list[Callable[[], None]] = []
        for record, columns in list(work.tx.changed.items()):
            if (own := self._expected.get(record.id)) and _AWAITED.get(type(record)) in columns:
                look, found = own
                if (result := look(work)) is not None:
                    deliveries.append(partial(found.append, result))
                advance_all(work)
        return deliveries


_AWAITED = {Process: "turn", Request: "finished_at"}

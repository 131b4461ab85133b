"""What the store needs of a database driver."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol

Statement = tuple[str, Sequence[object]]


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Runs one statement with `?` placeholders, and returns its rows."""


class Writer(Connection, Protocol):
    def write(self, statements: list[Statement]) -> None:
        """Runs them in any order."""


def runs(statements: list[Statement]) -> Iterator[tuple[str, list[Sequence[object]]]]:
    """Each SQL, with the parameters of all the statements that have it."""
    for sql, same in groupby(sorted(statements, key=itemgetter(0)), itemgetter(0)):
        yield sql, [parameters for _, parameters in same]


class StoreError(Exception):
    """The store cannot be opened or cannot commit. Nothing of the transaction was kept."""

    is_transient = True


class StoreBusy(StoreError):
    """The store cannot be opened yet: another operator has the file, its volume is full, or its server is away."""

"""What the store needs of a database driver."""

from collections.abc import Sequence
from typing import Any, Protocol


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Runs one statement with `?` placeholders, and returns its rows."""


class StoreError(Exception):
    """The store cannot be opened or cannot commit. Nothing of the transaction was kept."""

    is_transient = True


class StoreBusy(StoreError):
    """The store cannot be opened yet: another operator has the file, its volume is full, or its server is away."""

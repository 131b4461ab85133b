"""To delete a value takes as long as to write it, so rows go in batches that are bounded in number and in bytes."""

from collections.abc import Sequence

from procfab.model.records import Record
from procfab.store.filters import one_of
from procfab.store.transaction import Transaction

ROWS = 400
_BYTES = 2**20  # a batch ends with the row that passes this
_UNKNOWN_SIZE = 256 * 2**10  # of a value that an earlier release wrote


def first_of(sized: Sequence[tuple[str, int | None]]) -> tuple[list[str], int]:
    """From rows of id and size, the ids of one batch, and their bytes."""
    ids: list[str] = []
    total = 0
    for id, size in sized[:ROWS]:
        if total >= _BYTES:
            break
        ids.append(id)
        total += _UNKNOWN_SIZE if size is None else size
    return ids, total


def remove(tx: Transaction, kind: type[Record], size: str, /, **filters: object) -> bool:
    """Removes one batch. `size` is SQL that gives a row's bytes without reading them. Returns whether any are left."""
    sized = tx.select(kind, f"id, {size}", limit=ROWS + 1, **filters)
    ids, total = first_of(sized)
    if ids:
        tx.remove_all(kind, id=one_of(ids))
        tx.charge(size=total)
    return len(ids) < len(sized)

"""Who holds which file. The caller has loaded the processes, and so has the locks of their trees."""

from collections.abc import Sequence
from typing import Any

from procfab.model.records import FileHold
from procfab.store.filters import in_chunks, one_of
from procfab.store.rows import layout
from procfab.store.transaction import Transaction

_HOLD = f"{layout(FileHold).insert} ON CONFLICT (id) DO NOTHING"


def hold(tx: Transaction, process: str, owner: str, files: Sequence[str]) -> None:
    for file in files:
        tx.hold(FileHold, id := f"{owner}/{file}", _HOLD, id, file, process, owner)


def held_by(tx: Transaction, process: str | None, among: Sequence[str]) -> list[str]:
    """With no process, by any."""
    holds, found = f"SELECT 1 FROM file_holds WHERE file = files.id{' AND process = ?' if process else ''}", []
    for some in in_chunks(among):
        sql = f"SELECT id FROM files WHERE id {one_of(some).sql} AND EXISTS ({holds})"
        found += [id for (id,) in tx.query(sql, *some, *filter(None, [process]), under=None)]
    return found


def holders(tx: Transaction, files: Sequence[str], limit: int) -> list[Any]:
    """Rows of a file's id and a process's name."""
    sql = (
        f"SELECT h.file, p.name FROM file_holds h JOIN processes p ON p.id = h.process WHERE h.file {one_of(files).sql}"
    )
    return tx.query(f"{sql} LIMIT ?", *files, limit, under=None)


def total_size(tx: Transaction) -> int:
    return int(tx.query("SELECT sum(size) FROM file_usage", under=None)[0][0] or 0)

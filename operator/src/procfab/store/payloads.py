"""Inputs, results and states. They are written and read as bytes, and never kept in a transaction's memory."""

from typing import NamedTuple

from procfab.store.transaction import Transaction


class Stored(NamedTuple):
    size: int  # in characters, if an earlier release wrote it
    body: bytes | None  # if it is small enough


def put(tx: Transaction, id: str, owner: str, body: bytes) -> None:
    tx.run(
        "INSERT INTO payloads (id, owner, body, size) VALUES (?, ?, CAST(? AS TEXT), ?)"
        " ON CONFLICT (id) DO UPDATE SET body = excluded.body, size = excluded.size",
        *(id, owner, body, len(body)),
    )


def get(tx: Transaction, id: str) -> bytes | None:
    return next((body for (body,) in tx.run("SELECT CAST(body AS BLOB) FROM payloads WHERE id = ?", id)), None)


def peek(tx: Transaction, owner: str | None, slot: str, most: int) -> Stored | None:
    """By the owner's index, which has the size. In its row, SQLite would read through the body to reach it."""
    size = "coalesce(size, length(body))"
    rows = tx.run(
        f"SELECT {size}, CASE WHEN {size} <= ? THEN CAST(body AS BLOB) END FROM payloads"
        " WHERE owner = ? AND id || '' = ?",
        *(most, owner, f"{owner}/{slot}"),
    )
    return next((Stored(*row) for row in rows), None)

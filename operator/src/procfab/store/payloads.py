"""Inputs, results and states. They are written and read as bytes, and never kept in a transaction's memory."""

from typing import NamedTuple

from procfab.store.transaction import Transaction, one_of

LARGE = 256 * 2**10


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


def peek(tx: Transaction, id: str, most: int) -> Stored | None:
    size = "coalesce(size, length(body))"
    rows = tx.run(
        f"SELECT {size}, CASE WHEN {size} <= ? THEN CAST(body AS BLOB) END FROM payloads WHERE id = ?", most, id
    )
    return next((Stored(*row) for row in rows), None)


def remove_a_large_one(tx: Transaction, owners: list[str]) -> bool:
    """To delete a value takes as long as to read it. Returns whether there was one."""
    theirs = one_of(owners)
    found = tx.run(f"SELECT id, size FROM payloads WHERE owner {theirs.sql} AND size > ? LIMIT 1", *owners, LARGE)
    for id, size in found:
        tx.run("DELETE FROM payloads WHERE id = ?", id)
        tx.cost += size // LARGE * 32
    return bool(found)

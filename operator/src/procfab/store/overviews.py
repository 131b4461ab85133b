"""Questions about many processes at once. Each reads a bounded number of rows."""

from collections.abc import Collection
from operator import itemgetter
from typing import Any

from procfab.store.filters import Compare, one_of
from procfab.store.transaction import Transaction


def placed_after(position: int) -> Compare:
    """For a child's position. The first term admits the indexes that have children in order."""
    return Compare("> 0 AND position > ?", (position,))


def roots(tx: Transaction, namespace: str, before: tuple[float, str], limit: int) -> list[Any]:
    """Rows of time, id, name, contract, phase, cause, last outcome and whether a decision is open. Newest first."""
    return tx.query(
        "SELECT created_at, id, name, contract, phase, cause,"
        " (SELECT outcome FROM requests WHERE id = p.last_request),"
        " EXISTS (SELECT 1 FROM decisions WHERE namespace = p.namespace AND root_name = p.name AND closed_at IS NULL)"
        " FROM processes p WHERE namespace = ? AND parent IS NULL AND NOT deleted AND (created_at, id) < (?, ?)"
        " ORDER BY created_at DESC, id DESC LIMIT ?",
        *(namespace, *before, limit),
        under=None,
    )


def named(tx: Transaction, namespace: str, names: Collection[str]) -> list[Any]:
    """Rows of name and, for a root that is not deleted, id. A child's is empty.

    It looks each up by itself. Given a long list, PostgreSQL would rather go through the whole namespace.
    """
    return tx.query(
        "SELECT column1, (SELECT CASE WHEN parent IS NOT NULL THEN '' WHEN NOT deleted THEN id END FROM processes"
        " WHERE namespace = ? AND name = column1 ORDER BY deleted LIMIT 1)"
        f" FROM (VALUES {', '.join(['(?)'] * len(names))}) names",
        *(namespace, *names),
        under=None,
    )


def open_decisions(tx: Transaction, namespace: str, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM decisions WHERE namespace = ? AND closed_at IS NULL LIMIT ?) found"
    return int(tx.query(sql, namespace, most, under=None)[0][0])


def open_decisions_by_root(tx: Transaction, namespace: str, roots: Collection[str], most: int) -> dict[str, int]:
    """`roots` are ids, and so are the keys."""
    rows = tx.query(
        "SELECT id, (SELECT count(*) FROM (SELECT 1 FROM decisions"
        " WHERE namespace = ? AND root_name = p.name AND closed_at IS NULL LIMIT ?) found)"
        f" FROM processes p WHERE id {one_of(roots).sql}",
        *(namespace, most, *roots),
        under=None,
    )
    return dict(rows)


def open_decisions_by_process(tx: Transaction, processes: Collection[str]) -> dict[str, int]:
    rows = tx.query(
        "SELECT id, (SELECT count(*) FROM decisions WHERE process = p.id AND closed_at IS NULL)"
        f" FROM processes p WHERE id {one_of(processes).sql}",
        *processes,
        under=None,
    )
    return dict(rows)


def latest_spans(tx: Transaction, processes: Collection[str], requests: int) -> list[Any]:
    """Rows of position, process, spans, and the times of creation, start and end, in order: for so many of each one's
    last requests, and those that wait in its mailbox.

    As a join, it would go through all requests on PostgreSQL, if they were few when its plan was made.
    """
    firsts = tx.query(
        "SELECT id, (SELECT position FROM requests WHERE process = p.id"
        " AND coalesce(started_at, finished_at) IS NOT NULL ORDER BY position DESC LIMIT 1 OFFSET ?)"
        f" FROM processes p WHERE id {one_of(processes).sql}",
        *(requests - 1, *processes),
        under=None,
    )
    parts = [Compare("= ? AND position >= ?", (id, first)) for id, first in firsts if first]
    parts += [one_of(with_few)] if (with_few := [id for id, first in firsts if not first]) else []
    select = "SELECT position, process, spans, created_at, started_at, finished_at FROM requests WHERE process"
    sql = " UNION ALL ".join(f"{select} {part.sql}" for part in parts)
    parameters = [each for part in parts for each in part.parameters]
    return sorted(tx.query(sql, *parameters, under=None), key=itemgetter(0)) if parts else []

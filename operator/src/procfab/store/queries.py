"""Questions that span tables."""

from typing import Any

from procfab.store.transaction import Transaction


def mailbox_depths(tx: Transaction) -> list[Any]:
    """Rows of namespace, contract and the number of events not yet acknowledged."""
    return tx.query(
        "SELECT p.namespace, p.contract, count(*) FROM events e JOIN processes p ON p.id = e.process"
        " GROUP BY p.namespace, p.contract"
    )


def unused_versions(tx: Transaction) -> list[str]:
    """Contract versions that no contract, pod, open request, payer of one or parent of a living hook runs under."""
    rows = tx.query(
        "WITH RECURSIVE paying (parent, version) AS (SELECT parent, version FROM requests WHERE finished_at IS NULL"
        " UNION SELECT r.parent, r.version FROM requests r JOIN paying ON r.id = paying.parent)"
        " SELECT id FROM payloads WHERE owner = 'versions'"
        " EXCEPT SELECT version FROM contracts"
        " EXCEPT SELECT version FROM pods"
        " EXCEPT SELECT version FROM paying"
        " EXCEPT SELECT r.version FROM processes p JOIN requests r ON r.id = p.parent_request"
        " WHERE p.finished_at IS NULL"
    )
    return [id for (id,) in rows]


def forgettable_processes(tx: Transaction, limit: int) -> list[str]:
    """Deleted processes that no call, pod, AgentMessage or open request of a parent still needs."""
    rows = tx.query(
        "SELECT id FROM processes p WHERE deleted = ?"
        " AND NOT EXISTS (SELECT 1 FROM calls WHERE process = p.id)"
        " AND NOT EXISTS (SELECT 1 FROM pods WHERE process = p.id)"
        " AND NOT EXISTS (SELECT 1 FROM requests WHERE process = p.id AND message IS NOT NULL)"
        " AND NOT EXISTS (SELECT 1 FROM requests WHERE id = p.parent_request AND finished_at IS NULL)"
        " LIMIT ?",
        True,
        limit,
    )
    return [id for (id,) in rows]


def forgettable_requests(tx: Transaction, role: str, since: float, until: float, limit: int) -> list[str]:
    """Requests that ended in that time, oldest first, and that no status, object, call, child or ask refers to."""
    rows = tx.query(
        "SELECT id FROM requests r WHERE role = ? AND finished_at >= ? AND finished_at <= ? AND message IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM processes WHERE id = r.process AND r.id IN (last_request, last_answered))"
        " AND NOT EXISTS (SELECT 1 FROM processes WHERE parent_request = r.id)"
        " AND NOT EXISTS (SELECT 1 FROM requests WHERE parent = r.id)"
        " AND NOT EXISTS (SELECT 1 FROM calls WHERE request = r.id)"
        " ORDER BY finished_at LIMIT ?",
        role,
        since,
        until,
        limit,
    )
    return [id for (id,) in rows]


def loose_notes(tx: Transaction, until: float, limit: int) -> list[str]:
    """Lines that belong to no request, in the journals of living processes."""
    rows = tx.query(
        "SELECT id FROM journal j WHERE request IS NULL AND created_at <= ?"
        " AND EXISTS (SELECT 1 FROM processes WHERE id = j.process AND finished_at IS NULL) LIMIT ?",
        until,
        limit,
    )
    return [id for (id,) in rows]


def spent_since(tx: Transaction, contract: str, time: float) -> list[int]:
    """A contract's tokens and picodollars: those spent, then those reserved."""
    (sums,) = tx.query(
        "SELECT sum(tokens), sum(picodollars), sum(reserved_tokens), sum(reserved_picodollars) FROM tallies"
        " WHERE contract = ? AND minute > ?",
        contract,
        time,
    )
    return [int(each or 0) for each in sums]


def open_decisions(tx: Transaction) -> list[Any]:
    """Rows of namespace, contract and the number of decisions that wait for a person."""
    return tx.query(
        "SELECT p.namespace, p.contract, count(*) FROM decisions d JOIN processes p ON p.id = d.process"
        " WHERE d.closed_at IS NULL GROUP BY p.namespace, p.contract"
    )

"""Drops the outcomes that no replay can need. The journal keeps their lines."""

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import OVERDUE, Entry, Process
from procfab.store import batches, queries
from procfab.store.filters import one_of


def drop_spent_outcomes(work: UnitOfWork, process: Process) -> bool:
    """Returns whether there were any. More than one batch leave the process overdue, and each step then drops one."""
    spent = queries.spent_outcomes(work.tx, process.id, process.turn, batches.ROWS + 1)
    ids, size = batches.first_of(spent)
    if len(ids) < len(spent) and process.wake_at != OVERDUE:
        work.touch(process).wake_at = OVERDUE
    elif ids:
        work.tx.set_all(Entry, {"outcome": None}, id=one_of(ids))
        work.tx.charge(size=size)
    return bool(spent)

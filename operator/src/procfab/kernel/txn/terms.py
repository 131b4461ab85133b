"""Fences the leader in the store. A Lease ends by the clock, which a frozen leader does not see go by."""

from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.records import Term
from procfab.store.connection import StoreError

_ID = "reconciler"


class Deposed(StoreError):
    """The operation was not run, since another term has begun."""


@only_reads
def current(work: UnitOfWork) -> int:
    term = work.tx.get(Term, _ID)
    return term.number if term else 0


def begin(work: UnitOfWork, after: int) -> int | None:
    """Read `after` before taking the Lease: a replica that was frozen since then cannot depose its successor."""
    term = work.tx.get(Term, _ID) or work.tx.add(Term(id=_ID, number=0))
    if term.number != after:
        return None
    term.number += 1
    return term.number

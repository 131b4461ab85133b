"""What keeps the store bounded: deleted processes are forgotten, and so is the old history of the others.

Each operation does one batch, so that a resident with a million requests holds up no other call.
"""

from collections.abc import Sequence

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.ledger import budget_scopes
from procfab.kernel.observe import staged_inputs
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import seconds
from procfab.model.records import Decision, Entry, Log, OutputChunk, Payload, Process, Request, Role, SpendBucket
from procfab.store import payloads, queries
from procfab.store.transaction import at_most, one_of

_BATCH = 100
# A process's own request is not among them: it stays for as long as the object does.
_REPEATING = (Role.MESSAGE, Role.TICK, Role.ALARM, Role.ASK)


async def purge(kernel: Kernel) -> None:
    """Forgets what has been deleted, and what nothing refers to any more."""
    while await kernel.run(forget_deleted):
        pass
    await kernel.run(forget_unused)


async def trim(kernel: Kernel) -> None:
    """Forgets the history that is older than `retention.history`."""
    for role in _REPEATING:
        reached: float | None = 0.0
        while reached is not None:
            reached = await kernel.run(forget_old_requests, role, reached)
    while await kernel.run(forget_old_notes):
        pass


def forget_deleted(work: UnitOfWork) -> bool:
    """Returns whether more may be left."""
    room = _BATCH
    for id in queries.forgettable_processes(work.tx, _BATCH):
        requests = work.tx.find(Request, process=id, limit=room)
        if payloads.remove_a_large_one(work.tx, [id, *(request.id for request in requests)]):
            return True
        _forget_requests(work, requests)
        room -= len(requests) or 1
        if not work.tx.exists(Request, process=id):
            for kind in (Entry, Log):
                work.tx.remove_all(kind, process=id)
            work.tx.remove_all(Payload, owner=id)
            work.tx.remove_all(Process, id=id)
        if room == 0:
            return True
    return False


def forget_unused(work: UnitOfWork) -> None:
    for version in queries.unused_versions(work.tx):
        work.tx.remove_all(Payload, id=version)
    work.tx.remove_all(SpendBucket, minute=at_most(work.now - 2 * budget_scopes.DAY))
    staged_inputs.drop_unclaimed(work)


def forget_old_requests(work: UnitOfWork, role: Role, since: float) -> float | None:
    """Returns where to go on from, if more may be left. So the old ones that must stay are passed over only once."""
    ids = queries.forgettable_requests(work.tx, role, since, _horizon(work), _BATCH)
    requests = work.tx.find(Request, id=one_of(ids), order="finished_at") if ids else []
    if ids and payloads.remove_a_large_one(work.tx, ids):
        return since
    _forget_requests(work, requests)
    return requests[-1].finished_at if len(requests) == _BATCH else None


def forget_old_notes(work: UnitOfWork) -> bool:
    """The lines of a living process's journal that belong to no request. Returns whether more may be left."""
    if ids := queries.loose_notes(work.tx, _horizon(work), _BATCH):
        work.tx.remove_all(Entry, id=one_of(ids))
    return len(ids) == _BATCH


def _horizon(work: UnitOfWork) -> float:
    return work.now - seconds(work.settings.retention.history)


def _forget_requests(work: UnitOfWork, requests: Sequence[Request]) -> None:
    if not requests:
        return
    theirs = one_of([request.id for request in requests])
    for decision in work.tx.find(Decision, process=one_of({r.process for r in requests}), request=theirs):
        work.discard(decision)
        work.tx.remove(decision)
    work.tx.remove_all(Payload, owner=theirs)
    work.tx.remove_all(Entry, request=theirs)
    work.tx.remove_all(OutputChunk, request=theirs)
    work.tx.remove_all(Request, id=theirs)

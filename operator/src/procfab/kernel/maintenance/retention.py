"""What keeps the store bounded: deleted processes are forgotten, and so is the old history of the others.

Each operation does one batch, so that a resident with a million requests holds up no other call.
"""

from collections.abc import Sequence

from procfab.kernel.engine.advance import MAX_COST
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.ledger import budget_scopes, verdicts
from procfab.kernel.observe import staged_inputs
from procfab.kernel.pods import logs
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import seconds
from procfab.model.records import (
    Decision,
    Entry,
    FileHold,
    Log,
    OutputChunk,
    Payload,
    Process,
    Request,
    Role,
    Spend,
    SpendBucket,
    Verdict,
)
from procfab.rules.quotas import day_of, start_of
from procfab.store import batches, ledgers, queries
from procfab.store.filters import SET, at_most, one_of

_BATCH = 100
_HOUR = 3600.0
_KEPT_OUTCOME = "CASE WHEN once THEN coalesce(outcome_size, 0) ELSE 0 END"
# A process's own request is not among them: it stays for as long as the object does.
_REPEATING = (Role.MESSAGE, Role.TICK, Role.ALARM, Role.ASK)


async def purge(kernel: Kernel) -> None:
    """Forgets what has been deleted, and what nothing refers to any more."""
    while await kernel.run(forget_deleted):
        pass
    await kernel.run(forget_unused)


async def trim(kernel: Kernel) -> None:
    """Forgets the history that is older than `retention.history`, and the ledgers' rows past `retention.audit`."""
    while await kernel.run(release_old_children):
        pass
    await purge(kernel)
    for role in _REPEATING:
        reached: float | None = 0.0
        while reached is not None:
            reached = await kernel.run(forget_old_requests, role, reached)
    for operation in (forget_old_notes, trim_ledgers):
        while await kernel.run(operation):
            pass


def forget_deleted(work: UnitOfWork) -> bool:
    """Returns whether more may be left."""
    ids = queries.forgettable_processes(work.tx, _BATCH)
    work.tx.need_trees(ids)
    for id in ids:
        if _release(work, work.tx.ids(Process, parent=id, kept_since=SET, limit=_BATCH)):
            return True
        requests = work.tx.find(Request, process=id, limit=_BATCH)
        if work.tx.cost >= MAX_COST or not _forget_requests(work, requests) or len(requests) == _BATCH:
            return True
        if (
            batches.remove(work.tx, Entry, _KEPT_OUTCOME, process=id)
            or batches.remove(work.tx, Log, str(logs.KEPT_BYTES), process=id)
            or batches.remove(work.tx, Payload, "size", owner=id)
            or batches.remove(work.tx, FileHold, "0", owner=id)
        ):
            return True
        work.tx.remove_all(Process, id=id)
    return len(ids) == _BATCH


def release_old_children(work: UnitOfWork) -> bool:
    """Returns whether more may be left."""
    ids = queries.kept_too_long(work.tx, _horizon(work), _BATCH)
    work.tx.need_trees(ids)
    return _release(work, ids)


def _release(work: UnitOfWork, children: list[str]) -> bool:
    """Leaves them to be forgotten. Returns whether there were any."""
    if children:
        work.tx.set_all(Process, {"kept_since": None}, id=one_of(children))
    return bool(children)


def trim_ledgers(work: UnitOfWork) -> bool:
    """Returns whether more may be left."""
    horizon = work.now - seconds(work.settings.retention.audit)
    return (
        verdicts.drop_subjects(work, max(_horizon(work), horizon))
        or ledgers.forget(work.tx, Verdict, horizon, _BATCH)
        or ledgers.forget(work.tx, Spend, min(day_of(horizon), start_of("monthly", work.now)), _BATCH)
    )


def forget_unused(work: UnitOfWork) -> None:
    for version in queries.unused_versions(work.tx):
        work.tx.remove_all(Payload, id=version)
    if work.tx.exists(SpendBucket, minute=at_most(work.now - 2 * budget_scopes.DAY - _HOUR)):  # it locks the store
        work.tx.remove_all(SpendBucket, minute=at_most(work.now - 2 * budget_scopes.DAY))
    staged_inputs.drop_unclaimed(work)


def forget_old_requests(work: UnitOfWork, role: Role, since: float) -> float | None:
    """Returns where to go on from, if more may be left. So the old ones that must stay are passed over only once."""
    ids = queries.forgettable_requests(work.tx, role, since, _horizon(work), _BATCH)
    requests = work.tx.find(Request, id=one_of(ids), order="finished_at") if ids else []
    if not _forget_requests(work, requests):
        return since
    return requests[-1].finished_at if len(requests) == _BATCH else None


def forget_old_notes(work: UnitOfWork) -> bool:
    """The lines of a living process's journal that belong to no request. Returns whether more may be left."""
    if ids := queries.loose_notes(work.tx, _horizon(work), _BATCH):
        for note in work.tx.find(Entry, id=one_of(ids)):
            work.tx.remove(note)
    return len(ids) == _BATCH


def _horizon(work: UnitOfWork) -> float:
    return work.now - seconds(work.settings.retention.history)


def _forget_requests(work: UnitOfWork, requests: Sequence[Request]) -> bool:
    """Does one batch of what they hold. Returns whether all of them are gone."""
    ids, emitted = batches.first_of([(request.id, request.emitted) for request in requests])
    if not ids:
        return True
    theirs = one_of(ids)
    if (
        batches.remove(work.tx, Payload, "size", owner=theirs)
        or batches.remove(work.tx, Entry, _KEPT_OUTCOME, request=theirs)
        or batches.remove(work.tx, OutputChunk, "0", request=theirs)
        or batches.remove(work.tx, FileHold, "0", owner=theirs)
    ):
        return False
    work.tx.charge(size=emitted)
    for decision in work.tx.find(Decision, process=one_of({r.process for r in requests}), request=theirs):
        if not ledgers.has_verdict(work.tx, decision.id):
            work.discard(decision)
        work.tx.remove(decision)
    work.tx.remove_all(Request, id=theirs)
    return len(ids) == len(requests)

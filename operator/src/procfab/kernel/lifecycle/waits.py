"""Finishing the effects of a turn, at once or when what they wait for has ended."""

import json

from procfab.kernel.ledger import budget_scopes
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import Json, Object
from procfab.model.reasons import Phase
from procfab.model.records import Entry, MailboxEvent, Process, Wait
from procfab.model.values import BadValue, dump, printable
from procfab.store.transaction import SET

MAX_JOURNAL = 128 * 2**20  # characters, for one turn: a replay is given it whole
_FOR_AN_EFFECT = 1024
_FOR_A_TARGET = 64
_FULL = f"a turn's effects and their results come to at most {MAX_JOURNAL // 2**20} MiB; spread the work over children"


def make_room(turn: MailboxEvent, targets: int = 0) -> None:
    """For one more effect."""
    if turn.journal_size >= MAX_JOURNAL:
        raise BadValue(_FULL)
    turn.journal_size += _FOR_AN_EFFECT + _FOR_A_TARGET * targets


def finish(work: UnitOfWork, entry: Entry, *, value: Json) -> None:
    finish_with(work, entry, {"value": value})


def refuse(work: UnitOfWork, entry: Entry, type: str, message: str) -> None:
    entry.error = printable(f"{type}: {message}")
    finish_with(work, entry, {"error": {"type": type, "message": message}})


def finish_with(work: UnitOfWork, entry: Entry, outcome: Object) -> None:
    """A budget warning rides on the outcome, so that a replay hears of it at the same point."""
    warning = budget_scopes.warning_for(work, work.request(entry.request))
    told = {"warning": warning} if warning else {}
    turn = work.tx.load(MailboxEvent, entry.turn)
    text = dump(outcome | told)
    if turn.journal_size + len(text) > MAX_JOURNAL and len(dump(outcome)) > _FOR_AN_EFFECT:
        refuse(work, entry, "Invalid", _FULL)
        return
    turn.finished_effects += 1
    turn.journal_size += len(text)
    entry.finish_order, entry.outcome, entry.due_at = turn.finished_effects, text, None
    unpark(work, turn)


def unpark(work: UnitOfWork, turn: MailboxEvent) -> None:
    if turn.parked:
        turn.parked, turn.active_at = False, work.now
        process = work.touch(work.process(turn.process))
        if turn.pod and (pod := work.live_pod(process)):
            pod.idle_since = None


def wait_for(work: UnitOfWork, entry: Entry, unfinished: list[str]) -> None:
    """`unfinished` are those of the entry's targets that have not ended."""
    assert entry.turn
    for target in dict.fromkeys(unfinished):
        work.tx.add(Wait(id=f"{entry.id}/{target}", entry=entry.id, turn=entry.turn, target=target))
    if not unfinished:
        _deliver(work, entry)


def answer_wait(work: UnitOfWork, entry: Entry, outcome: Object) -> None:
    """Finishes an effect that waited for one thing, which has an outcome of its own."""
    work.tx.remove_all(Wait, entry=entry.id)
    finish_with(work, entry, outcome)


def has_any(work: UnitOfWork, turn: MailboxEvent) -> bool:
    return work.tx.exists(Wait, turn=turn.id) or work.tx.exists(Entry, process=turn.process, due_at=SET)


def target_ended(work: UnitOfWork, target: str) -> None:
    for wait in work.tx.find(Wait, target=target, order="id"):
        work.tx.remove(wait)
        if not work.tx.exists(Wait, entry=wait.entry):
            _deliver(work, work.tx.load(Entry, wait.entry))


def _deliver(work: UnitOfWork, entry: Entry) -> None:
    if entry.kind == "ask":
        finish(work, entry, value=_exit_of_ask(work, entry.targets[0]))
        return
    children = [work.process(child) for child in entry.targets]
    if sum(_size_of_exit(work, child) for child in children) > MAX_JOURNAL:  # before any result is read
        refuse(work, entry, "Invalid", _FULL)
    else:
        finish(work, entry, value=[exit_of(work, child) for child in children])


def _size_of_exit(work: UnitOfWork, child: Process) -> int:
    answered = work.request(child.last_answered) if child.phase is Phase.SUCCEEDED else None
    return len(child.cause.message) + ((answered and answered.result_bytes) or 0)


def exit_of(work: UnitOfWork, child: Process) -> Object:
    return {
        "name": child.name,
        "key": json.loads(child.spawn_key or "null"),
        "phase": child.phase,
        "reason": child.cause.reason,
        "message": child.cause.message,
        "result": work.value(child.last_answered, "result") if child.phase is Phase.SUCCEEDED else None,
    }


def _exit_of_ask(work: UnitOfWork, id: str) -> Object:
    request = work.request(id)
    assert request.outcome
    return {
        "name": work.process(request.process).name,
        "key": None,
        "phase": request.outcome.phase,
        "reason": request.outcome.reason,
        "message": request.outcome.message,
        "result": work.value(id, "result") if request.outcome.phase is Phase.SUCCEEDED else None,
    }

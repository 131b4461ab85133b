"""Finishing the effects of a turn, at once or when what they wait for has ended."""

from procfab.kernel.ledger import budget_scopes, files
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.documents import Document, json_object, pack
from procfab.model.fields import Object
from procfab.model.reasons import Cause, Phase
from procfab.model.records import Entry, MailboxEvent, Process, Wait
from procfab.model.values import BadValue, printable
from procfab.store import queries
from procfab.store.filters import SET, in_chunks

Outcome = dict[str, bytes]  # its `value` or its `error`

MAX_JOURNAL = 128 * 2**20  # characters, for one turn: a replay is given it whole
_FOR_AN_EFFECT = 1024
_FOR_A_TARGET = 64
_FULL = f"a turn's effects and their results come to at most {MAX_JOURNAL // 2**20} MiB; spread the work over children"
_REFUSED = f"Invalid: {_FULL}"
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
# A gather's outcome starts with this, and holds no value: its children's exits are read when it is sent. That is not
# JSON, so during an upgrade a replica of an earlier release fails the call, which the worker repeats.
BY_REFERENCE = b"@"


def make_room(turn: MailboxEvent, targets: int = 0) -> None:
    """For one more effect."""
    if turn.journal_size >= MAX_JOURNAL:
        raise BadValue(_FULL)
    turn.journal_size += _FOR_AN_EFFECT + _FOR_A_TARGET * targets


def finish(work: UnitOfWork, entry: Entry, value: bytes = b"null") -> None:
    finish_with(work, entry, {"value": value})


def refuse(work: UnitOfWork, entry: Entry, type: str, message: str) -> None:
    entry.error = printable(f"{type}: {message}")
    finish_with(work, entry, failure(type, message))


def failure(type: str, message: str) -> Outcome:
    return {"error": pack({"type": type, "message": message})}


def finish_with(work: UnitOfWork, entry: Entry, outcome: Outcome) -> None:
    data = pack(_warning(work, entry), **outcome)
    _record(work, entry, data, len(data if data.isascii() else data.translate(None, _CONTINUATION_BYTES)))


def _warning(work: UnitOfWork, entry: Entry) -> Object:
    """A budget warning rides on the outcome, so that a replay hears of it at the same point."""
    warning = budget_scopes.warning_for(work, work.request(entry.request))
    return {"warning": warning} if warning else {}


def _record(work: UnitOfWork, entry: Entry, outcome: bytes, characters: int) -> None:
    turn = work.tx.load(MailboxEvent, entry.turn)
    if turn.journal_size + characters > MAX_JOURNAL and characters > _FOR_AN_EFFECT and entry.error != _REFUSED:
        refuse(work, entry, "Invalid", _FULL)
        return
    turn.finished_effects += 1
    turn.journal_size += characters
    entry.finish_order, entry.due_at = turn.finished_effects, None
    entry.outcome, entry.outcome_size = outcome, len(outcome)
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
    targets = dict.fromkeys(unfinished)
    work.tx.add_all(Wait, [Wait(id=f"{entry.id}/{id}", entry=entry.id, turn=entry.turn, target=id) for id in targets])
    if not unfinished:
        _deliver(work, entry)


def answer_wait(work: UnitOfWork, entry: Entry, outcome: Outcome) -> None:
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
    if entry.kind == "ask":  # its answer is copied, since a specialist's history may be trimmed before the turn ends
        request = work.request(entry.targets[0])
        assert request.outcome
        result = work.read(request.id, "result") if request.outcome.phase is Phase.SUCCEEDED else b"null"
        files.pass_on(work, work.process(request.process), result, work.request(entry.request))
        finish(work, entry, pack(_ending(work.process(request.process), request.outcome), key=b"null", result=result))
        return
    sizes: dict[str, int] = {}
    for children in in_chunks(list(dict.fromkeys(entry.targets))):
        sizes |= queries.sizes_of_exits(work.tx, children)
    told = _warning(work, entry)
    _record(work, entry, BY_REFERENCE + pack(told), sum(sizes[child] for child in entry.targets))


def exit_of(work: UnitOfWork, child: Process) -> Document:
    result = work.refer(child.last_answered, "result") if child.phase is Phase.SUCCEEDED else b"null"
    return json_object(_ending(child, child.cause), key=(child.spawn_key or "null").encode(), result=result)


def _ending(process: Process, cause: Cause) -> Object:
    return {"name": process.name, "phase": cause.phase, "reason": cause.reason, "message": cause.message}

"""The effects of a turn. Each is journalled under its key, so that a replay finds it and repeats nothing.

`KINDS`, at the end of this file, has a row for each kind of effect.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from pydantic import ValidationError

from procfab.kernel.calls import tool_calls
from procfab.kernel.ledger import files, quotas
from procfab.kernel.lifecycle import alarms, children, endings, overspending, questions, requests, retries, waits
from procfab.kernel.pods.identity import Denied
from procfab.kernel.txn import transcripts
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model import protocol
from procfab.model.contract import Budget
from procfab.model.documents import pack, text
from procfab.model.envelopes import member, members
from procfab.model.fields import Model, explain
from procfab.model.process import ProcessSpec, ProcessType
from procfab.model.reasons import Cause, Phase, Reason
from procfab.model.records import Contract, DecisionKind, Entry, EventKind, MailboxEvent, Process, Request, Role
from procfab.model.scanning import SMALL
from procfab.model.status import Usage
from procfab.model.values import BadValue, Checked, encode, excerpt, printable
from procfab.rules import budgets
from procfab.store import queries
from procfab.store.filters import in_chunks


@dataclass(frozen=True)
class InKernel:
    """An effect that the kernel carries out."""

    arguments: type[Model]
    begin: Callable[[UnitOfWork, Request, Entry, Any], None]
    slow: bool = False  # `begin` may leave it unfinished, so the worker must wait for it, and may park
    may_deadlock: bool = False  # it waits for other processes


@dataclass(frozen=True)
class InPod:
    """Work that runs in the pod. The kernel knows only that it began, and how it ended."""

    once_per_request: bool = False  # with `once`, a retry of the request does not run it again


def perform(work: UnitOfWork, turn: MailboxEvent, effect: protocol.Effect) -> None:
    entry = work.tx.get(Entry, entry_id(turn, effect.key))
    if entry and entry.finish_order is not None:
        return
    is_new = entry is None
    if is_new:
        waits.make_room(turn, effect.weight - 1)
    entry = entry or open_entry(work, turn, effect.key, effect.kind)
    try:
        match KINDS.get(effect.kind):
            case InPod() as kind:
                _track(work, turn, entry, effect, look_back=is_new and kind.once_per_request)
            case InKernel() as kind if is_new:
                kind.begin(work, work.request(turn.request), entry, kind.arguments.model_validate(effect.args))
            case None if is_new:
                raise BadValue(f'this operator knows no effect "{effect.kind}"; use a worker image of the same release')
    except Denied as error:
        waits.refuse(work, entry, "Denied", str(error))
        work.warn(work.process(turn.process), Cause(Reason.DENIED, str(error)))
    except ValidationError as error:
        waits.refuse(work, entry, "Invalid", f"{effect.kind}: {explain(error, '')}")
    except BadValue as error:
        waits.refuse(work, entry, "Invalid", str(error))


def may_deadlock(effect: protocol.Effect) -> bool:
    kind = KINDS.get(effect.kind)
    return isinstance(kind, InKernel) and kind.may_deadlock


def entry_id(turn: MailboxEvent, key: str) -> str:
    return hashlib.sha256(f"{turn.id}/{json.dumps(key)}".encode()).hexdigest()[:32]


def open_entry(work: UnitOfWork, turn: MailboxEvent, key: str, kind: str) -> Entry:
    return work.tx.add(
        Entry(
            id=entry_id(turn, key),
            process=turn.process,
            position=work.process(turn.process).next_position(),
            created_at=work.now,
            kind=kind,
            detail="",
            request=turn.request,
            turn=turn.id,
            epoch=work.request(turn.request).epoch,
            effect_key=json.dumps(key),
            pod=turn.pod,
        )
    )


def _spawn(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Spawn) -> None:
    process = work.process(request.process)
    entry.detail = printable(args.contract)
    grants = [delegate for delegate in work.spec(request).capabilities.delegates if delegate.contract == args.contract]
    if not grants:
        raise Denied(f'contract "{process.contract}" may not spawn "{entry.detail}"; add it to capabilities.delegates')
    input = files.value_of(process, args.input, "the child's input")
    key = None if args.key is None else json.dumps(args.key)
    if key and len(key) > 1000:
        raise BadValue("a spawn key has at most 1,000 characters as JSON")
    child = _reattach(work, request, key, args.contract, input) if key else None
    if child is None:
        if work.tx.get(Contract, f"{process.namespace}/{args.contract}") is None:
            raise BadValue(f'contract "{args.contract}" does not exist in namespace "{process.namespace}"; create it')
        earlier = retries.counterpart(work, request, entry)
        carries = earlier.last_answered if earlier and retries.stands(work, earlier) else None
        if not carries and (short := _pay_for_child(work, request)):
            overspending.stop(work, request, short, entry)
            return
        spec = ProcessSpec(contract=args.contract, budget=args.budget or Budget())
        child = children.create(work, request, Role.CHILD, spec, input)
        child.spawn_key, child.spawn_digest = key, _digest(args.contract, input) if key else None
        own = work.request(children.first_request(child))
        if carries:
            own.carries = carries
        else:
            own.retry_of = children.first_request(earlier) if earlier and earlier.phase is not Phase.SUCCEEDED else None
            _admit_child(work, request, child, input, needs_approval=any(grant.approve for grant in grants))
    entry.detail = child.name
    transcripts.mark(entry, "spawn", child=child.name, contract=child.contract)
    waits.finish(work, entry, pack({"name": child.name}))


def _pay_for_child(work: UnitOfWork, request: Request) -> Cause | None:
    assert request.limits
    too_deep = budgets.too_deep(work.process(request.process).name, request.limits)
    return too_deep or requests.spend(work, request, Usage(children=1))


def _admit_child(work: UnitOfWork, parent: Request, child: Process, input: bytes, *, needs_approval: bool) -> None:
    """A child past a quota fails at once, so that its parent hears of it as of any exit, and can still end."""
    if refusal := quotas.refuses_process(work, child.namespace):
        endings.refuse(work, child, refusal)
    elif needs_approval:
        _hold_for_approval(work, parent, child, input)


def _digest(contract: str, input: bytes) -> str | None:
    """It is the same whatever the order of an object's keys. A large input has none, and is compared as it is."""
    if len(input) > SMALL:
        return None
    return hashlib.sha256(json.dumps([contract, json.loads(input)], sort_keys=True).encode()).hexdigest()


def _hold_for_approval(work: UnitOfWork, parent: Request, child: Process, input: bytes) -> None:
    request = work.request(children.first_request(child))
    subject = pack({"contract": child.contract}, input=input, parent=text(work.process(parent.process).name))
    summary = f'Run contract "{child.contract}" with {excerpt(input)}?'
    request.blocked_on = questions.put(work, request, DecisionKind.DELEGATE, summary, subject, under=parent).id


def _escalate(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Escalate) -> None:
    options = b"[%b]" % b",".join(encode(option, "the question") for option in args.options or ())
    question = encode(args.question, "the question")
    subject = pack({}, question=question, options=b"null" if args.options is None else options)
    encode(Checked.of(subject), "the question")
    questions.check_room(work, request)
    entry.detail = printable(args.question, 300)
    decision = questions.put(work, request, DecisionKind.QUESTION, args.question, subject, entry=entry)
    waits.wait_for(work, entry, [decision.id])


def _reattach(work: UnitOfWork, request: Request, key: str, contract: str, input: bytes) -> Process | None:
    """The child that this key already stands for: this attempt's, or an earlier one's that succeeded."""

    def is_same(child: Process) -> bool:
        if digest := _digest(contract, input):
            return child.spawn_digest == digest
        return child.contract == contract and work.read(children.first_request(child), "input") == input

    namesakes = work.tx.find(Process, parent_request=request.id, spawn_key=key, order="position")
    if current := next((child for child in namesakes if child.parent_epoch == request.epoch), None):
        if not is_same(current):
            raise BadValue(f"the spawn key {key} is in use for another contract or input")
        return current
    for child in namesakes:
        if child.phase is Phase.SUCCEEDED and is_same(child):
            child.parent_epoch = request.epoch
            requests.post(work, request, EventKind.EXIT).child = child.id
            return child
    return None


class OwnChild(NamedTuple):
    id: str
    has_ended: bool


def own_children(work: UnitOfWork, request: Request, names: list[str]) -> list[OwnChild]:
    namespace = work.process(request.process).namespace
    found: dict[str, OwnChild] = {}
    for chunk in in_chunks(list(dict.fromkeys(names))):
        rows = queries.children_named(work.tx, namespace, chunk, request.id, request.epoch)
        found |= {name: OwnChild(id, finished_at is not None) for name, id, finished_at in rows}
        if stranger := [name for name in chunk if name not in found]:
            raise BadValue(f'"{printable(stranger[0])}" is not a child of this request and attempt')
    return [found[name] for name in names]


def _terminate(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Terminate) -> None:
    child = work.process(own_children(work, request, [args.child])[0].id)
    entry.detail = child.name
    waits.finish(work, entry)
    endings.end_process(work, child, Cause(Reason.REQUESTED, "its parent terminated it"))


def _gather(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Gather) -> None:
    awaited = own_children(work, request, args.children)
    entry.detail = printable(", ".join(args.children), 200)
    entry.targets = tuple(child.id for child in awaited)
    entry.due_at = None if args.timeout is None else work.now + args.timeout
    waits.wait_for(work, entry, [child.id for child in awaited if not child.has_ended])


def _sleep(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Sleep) -> None:
    entry.detail, entry.due_at = f"{args.seconds:g}s", work.now + args.seconds


def _wake_parent(work: UnitOfWork, request: Request, entry: Entry, args: protocol.WakeParent) -> None:
    process = work.process(request.process)
    if process.role is not Role.CHILD:
        raise BadValue(f'process "{process.name}" was not spawned by a parent, so it has none to wake')
    due_at = work.now + (args.after or 0)
    alarms.set_alarm(work, work.request(process.parent_request), entry.id, args.message, due_at, process)
    waits.finish(work, entry)


def _ask(work: UnitOfWork, request: Request, entry: Entry, args: protocol.Ask) -> None:
    process = work.process(request.process)
    name = entry.detail = printable(args.specialist)
    if args.specialist not in work.spec(request).capabilities.specialists:
        raise Denied(f'contract "{process.contract}" may not ask "{name}"; add it to capabilities.specialists')
    specialist = work.tx.first(Process, namespace=process.namespace, name=name, deleted=False)
    if specialist is None or specialist.spec.type is not ProcessType.SPECIALIST:
        raise Denied(f'namespace "{process.namespace}" has no AgentProcess "{name}" of type Specialist; create it')
    if refusal := requests.refusal(work, specialist):
        raise Denied(refusal.message)
    input = files.value_of(process, args.input, "the input")
    asked = requests.open_request(work, specialist, Role.ASK, input, parent=request)
    files.pass_on(work, process, input, asked)
    entry.targets = (asked.id,)
    transcripts.mark(entry, "ask", specialist=name, asked=asked.id)
    waits.wait_for(work, entry, [asked.id])


def _track(work: UnitOfWork, turn: MailboxEvent, entry: Entry, effect: protocol.Effect, *, look_back: bool) -> None:
    """Records that work in the pod begins or has ended. With `look_back`, an earlier attempt's outcome stands."""
    args = protocol.Local.model_validate(effect.args)
    entry.detail, entry.once = printable(args.name, 300), args.once or entry.once
    if effect.outcome is not None:
        _record_outcome(work, entry, effect.outcome)
        return
    earlier = _earlier_attempt(work, entry) if look_back else None
    entry.carried = entry.carried or earlier is not None
    if earlier and not earlier.error and (outcome := work.tx.read(earlier, "outcome")):
        files.pass_on(work, work.process(earlier.process), outcome, work.request(entry.request))
        waits.finish(work, entry, member(outcome, "value"))
    elif earlier or (entry.once and entry.pod != turn.pod):
        message = (
            f"{entry.kind} {entry.detail} was begun and its outcome was lost, so it may or may not have taken effect"
        )
        waits.refuse(work, entry, "OutcomeUnknown", message)


def _record_outcome(work: UnitOfWork, entry: Entry, outcome: dict[str, Any]) -> None:
    given = outcome.get("error")
    if isinstance(given, dict | Checked) and (data := encode(given, "the error")).startswith(b"{"):
        error = members(data, "type", "message")
        entry.error = printable(f"{error.get('type')}: {error.get('message')}")
        # The runtime raises these two around a step that may well have acted: cut off, or with a value it cannot keep.
        entry.may_repeat = error.get("type") not in ("OutcomeUnknown", "Invalid")
        waits.finish_with(work, entry, {"error": data})
    else:
        waits.finish(work, entry, encode(outcome.get("value"), f"the value of {entry.detail}"))


def _earlier_attempt(work: UnitOfWork, entry: Entry) -> Entry | None:
    """The same non-idempotent step in an earlier attempt or a retried request, unless it is known to have failed."""
    request = work.request(entry.request)
    tries = chain([request], retries.predecessors(work, request))
    return retries.earlier_use(work, entry, tries, lambda use: not use.may_repeat) if entry.once else None


KINDS: dict[str, InKernel | InPod] = {
    "spawn": InKernel(protocol.Spawn, _spawn),
    "terminate": InKernel(protocol.Terminate, _terminate),
    "wakeParent": InKernel(protocol.WakeParent, _wake_parent),
    "gather": InKernel(protocol.Gather, _gather, slow=True, may_deadlock=True),
    "sleep": InKernel(protocol.Sleep, _sleep, slow=True),
    "ask": InKernel(protocol.Ask, _ask, slow=True, may_deadlock=True),
    "tool": InKernel(protocol.Tool, tool_calls.begin, slow=True),
    "escalate": InKernel(protocol.Escalate, _escalate, slow=True),
    "poll": InKernel(protocol.Poll, tool_calls.poll),
    "step": InPod(once_per_request=True),
    "kube": InPod(),
    "chat": InPod(),
    "capabilities": InPod(),
    "putFile": InPod(),
}

"""Reads a process's snapshot, in a number of queries that does not grow with its mailbox or its children."""

from typing import Any

from procfab.kernel.pods import pods
from procfab.kernel.txn import spans
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import seconds
from procfab.model.records import (
    Alarm,
    Call,
    Contract,
    Decision,
    Entry,
    MailboxEvent,
    Pod,
    Process,
    Request,
    Role,
    Stage,
)
from procfab.rules.snapshot import ChildQueue, PodCapacity, Snapshot, Turn
from procfab.store import queries
from procfab.store.filters import SET, Compare, one_of

_FEW = 4
_JUDGED = one_of([Stage.REVIEW.value, Stage.HOOKS.value, Stage.RECOVERY.value])
_NOT_WORK = Compare("<> ?", (Stage.WORK.value,))


def take_snapshot(work: UnitOfWork, process: Process) -> Snapshot:
    tx = work.tx
    turn = _turn(work, process)
    own_pods = tx.find(Pod, process=process.id)
    pod = next((pod for pod in own_pods if pod.fenced_at is None), None)
    started = tx.find(Request, **_started(process), order="started_at", limit=_FEW + 1)
    if len(started) > _FEW:
        started = _deciding(work, process, started[0])
    return Snapshot(
        process=process,
        contract=tx.get(Contract, process.contract_id),
        heartbeat_timeout=seconds(work.settings.worker.heartbeat_timeout),
        listening_since=work.listening_since,
        started=tuple(started),
        stage_finished=next((request for request in started if _stage_has_finished(work, request)), None),
        decision=tx.first(Decision, process=process.id, closed_at=None, order="expires_at, position"),
        turn=turn,
        next_event=None if turn else tx.first(MailboxEvent, process=process.id, order="position"),
        next_alarm=None if turn else _next_alarm(work, process, started),
        child_queue=_child_queue(work, process),
        pod=pod,
        pod_spec=work.version(pod.version).spec if pod else None,
        old_pod_remains=any(pod.fenced_at is not None for pod in own_pods),
        capacity=_capacity(work, process, turn, has_pod=pod is not None),
    )


def _started(process: Process) -> dict[str, Any]:
    return {"process": process.id, "finished_at": None, "started_at": SET}


def _deciding(work: UnitOfWork, process: Process, oldest: Request) -> list[Request]:
    """Of many started requests, the few that lead the rules to the same action as all of them would."""
    tx, started = work.tx, _started(process)
    found = (
        oldest,
        tx.first(Request, **started, paused_at=None, order="deadline_at"),
        tx.first(Request, **started, stage=_JUDGED, id=queries.WITHOUT_LIVING_CHILDREN, order="started_at"),
        tx.first(Request, **started, stage=_NOT_WORK, order="started_at"),
    )
    return list(dict.fromkeys(filter(None, found)))


def _turn(work: UnitOfWork, process: Process) -> Turn | None:
    event = work.tx.get(MailboxEvent, process.turn)
    if event is None:
        return None
    request = work.request(event.request)
    spec = work.spec(request) if request.version else None
    can_stall = spec is not None and spec.constraints.stall_timeout is not None
    return Turn(
        event=event,
        request=request,
        spec=spec,
        awaited=spans.awaited_by(work, event),
        in_call=can_stall and work.tx.exists(Call, request=request.id, epoch=request.epoch, in_background=False),
        timer=work.tx.first(Entry, process=process.id, due_at=SET, order="due_at, position") if event.begun else None,
        in_side_effect=process.spec.suspend
        and event.pod is not None
        and work.tx.exists(Entry, turn=event.id, finish_order=None, once=True, pod=event.pod),
    )


def _stage_has_finished(work: UnitOfWork, request: Request) -> bool:
    if request.stage in (Stage.WORK, Stage.PERSON):
        return False
    return not work.tx.exists(Process, parent_request=request.id, finished_at=None)


def _next_alarm(work: UnitOfWork, process: Process, started: list[Request]) -> Alarm | None:
    """An alarm waits while its request's answer is judged: it may yet be sent back, which drops it."""
    sure = {"request": queries.NOT_BEING_JUDGED} if any(each.stage is not Stage.WORK for each in started) else {}
    return work.tx.first(Alarm, process=process.id, order="due_at, position", **sure)


def _child_queue(work: UnitOfWork, process: Process) -> ChildQueue | None:
    if not process.children_active:
        return None
    child = work.tx.first(Process, parent=process.id, finished_at=None, queued=True, order="position")
    if child is None:
        return None
    limit = work.spec(work.request(child.parent_request)).constraints.max_parallel
    running = work.tx.count(Process, parent=process.id, finished_at=None, queued=False, role=Role.CHILD)
    return ChildQueue(child, running, limit)


def _capacity(work: UnitOfWork, process: Process, turn: Turn | None, *, has_pod: bool) -> PodCapacity:
    namespace, contract = process.namespace, process.contract
    if has_pod:
        return PodCapacity(has_queue=work.tx.exists(Process, in_line_since=SET, namespace=namespace, contract=contract))
    if turn is None or turn.spec is None:
        return PodCapacity()
    if pods.spare_pod(work, process, turn.request.version) or pods.warm_pod(work, process, turn.request.version):
        return PodCapacity(has_warm_pod=True)
    refused = work.tx.find(Pod, refused=True, fenced_at=None, namespace=namespace, contract=contract)
    record = work.tx.get(Contract, process.contract_id)
    current = work.version(record.version).spec if record and record.version else turn.spec
    return PodCapacity(
        pods=work.tx.count(Pod, namespace=namespace, contract=contract),
        max_pods=current.worker.max_pods or work.settings.defaults.max_pods,
        is_next=pods.next_in_queue(work, namespace, contract) in (None, process),
        refusal=next((pod.problem for pod in refused if pod.version == turn.request.version), None),
    )

"""What a living process does next.

Each rule looks at the snapshot and yields actions, each with the time at which it falls due. `next_action` picks the
first that is due, in the order of `_RULES`. The kernel carries it out and asks again, until all that is left lies in
the future; the earliest of that is when to look again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from procfab.model.fields import seconds
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Stage
from procfab.rules import actions as do
from procfab.rules import scheduling
from procfab.rules.scheduling import Step
from procfab.rules.snapshot import Snapshot

Agenda = Iterator[tuple[float, do.Action]]
AT_ONCE = float("-inf")
_AWAITED = {Stage.REVIEW: "reviewer", Stage.HOOKS: "hook", Stage.RECOVERY: "recovery"}


@dataclass(frozen=True)
class Rest:
    until: float | None


def next_action(snapshot: Snapshot, now: float) -> do.Action | Rest:
    later = []
    for rule in _RULES:
        for due, action in rule(snapshot):
            if due <= now:
                return action
            later.append(due)
    return Rest(min(later, default=None))


def _terminated(s: Snapshot) -> Agenda:
    if s.process.spec.terminate:
        yield AT_ONCE, do.EndProcess(Cause(Reason.REQUESTED, "spec.terminate was set"))


def _past_deadline(s: Snapshot) -> Agenda:
    for request in s.started:
        if request.limits and request.deadline_at is not None and request.paused_at is None:
            remedy = f'raise constraints.deadline in contract "{s.process.contract}"'
            if awaited := _AWAITED.get(request.stage):
                remedy = f"its {awaited} had not ended: see that that contract is Ready, or {remedy}"
            message = f"the request was not answered within {request.limits.deadline}; {remedy}"
            yield request.deadline_at, do.EndRequest(request, Cause(Reason.DEADLINE_EXCEEDED, message))


def _stage_finished(s: Snapshot) -> Agenda:
    if s.stage_finished:
        yield AT_ONCE, do.FinishStage(s.stage_finished)


def _decision_expired(s: Snapshot) -> Agenda:
    if s.decision:
        yield s.decision.expires_at, do.Expire(s.decision)


def _clock(s: Snapshot) -> Agenda:
    if s.process.next_tick is not None:
        yield s.process.next_tick, do.Tick()
    if s.turn and s.turn.timer and s.turn.timer.due_at is not None:
        yield s.turn.timer.due_at, do.FireTimer(s.turn.timer)
    if s.turn and s.turn.request.retry_at is not None:
        yield s.turn.request.retry_at, do.EndBackoff(s.turn.request)


def _next_turn(s: Snapshot) -> Agenda:
    """An alarm joins the mailbox only when it is next, so that any turn before it can still cancel it."""
    event, alarm = s.next_event, s.next_alarm
    if alarm and (event is None or alarm.due_at < event.created_at):
        yield alarm.due_at, do.FireAlarm(alarm)
    if event:
        yield AT_ONCE, do.ChooseEvent(event)
    if s.turn and s.awaits_admission and s.contract_version and not s.contract_problem:
        yield AT_ONCE, do.Admit(s.turn.request, s.contract_version)


def _next_child(s: Snapshot) -> Agenda:
    if (queue := s.child_queue) and scheduling.may_start_child(queue.running, queue.max_parallel):
        yield AT_ONCE, do.StartChild(queue.first)


def _schedule_pod(s: Snapshot) -> Agenda:
    match scheduling.next_step(s):
        case Step.TAKE_POD:
            assert s.turn and s.turn.request.version
            yield AT_ONCE, do.PlanPod(s.turn.request.version)
        case Step.JOIN_QUEUE:
            yield AT_ONCE, do.JoinQueue()
        case Step.LEAVE_QUEUE:
            yield AT_ONCE, do.LeaveQueue()
        case Step.RELEASE:
            assert s.pod
            yield AT_ONCE, do.ReleasePod(s.pod)
        case Step.RELEASE_WHEN_IDLE:
            assert s.pod and s.pod_spec and s.pod.idle_since is not None
            timeout = s.process.spec.idle_timeout or s.pod_spec.worker.idle_timeout
            yield s.pod.idle_since + seconds(timeout), do.ReleasePod(s.pod)


def _pod_not_starting(s: Snapshot) -> Agenda:
    pod = s.pod
    if pod and s.pod_spec and s.turn and pod.created_at is not None and (pod.seen_at is None or not pod.bound):
        timeout = s.pod_spec.worker.start_timeout
        why = f"{pod.problem.reason}: {pod.problem.message}" if pod.problem else "its worker never called the kernel"
        cause = Cause(Reason.START_FAILED, f'pod "{pod.name}" did not start within {timeout}: {why}')
        began = max(pod.created_at, pod.claimed_at or 0, s.listening_since)
        yield began + seconds(timeout), do.FailAttempt(s.turn.request, cause)


def _worker_silent(s: Snapshot) -> Agenda:
    """From here a frozen worker looks like a lost node, so both get the benefit of the doubt."""
    if s.pod and s.pod.seen_at is not None:
        message = f'pod "{s.pod.name}" sent no heartbeat for {s.heartbeat_timeout:g}s: it hung, or its node is gone'
        due = max(s.pod.seen_at, s.listening_since) + s.heartbeat_timeout
        yield due, do.LosePod(s.pod, Cause(Reason.STALLED, message))


def _turn_stalled(s: Snapshot) -> Agenda:
    turn = s.turn
    if (
        not (turn and turn.spec and s.turn_is_in_pod)
        or turn.event.parked
        or turn.in_call
        or turn.event.active_at is None
    ):
        return
    if timeout := turn.spec.constraints.stall_timeout:
        message = (
            f"the turn did nothing for {timeout}; call ctx.progress in long work, or raise constraints.stallTimeout"
        )
        due = max(turn.event.active_at, s.listening_since) + seconds(timeout)
        yield due, do.FailAttempt(turn.request, Cause(Reason.STALLED, message))


def _nothing_left(s: Snapshot) -> Agenda:
    process = s.process
    if s.has_open_request or process.children_active:
        return
    if not process.spec.is_long_lived:
        if process.last_answered:
            yield AT_ONCE, do.EndProcess(Cause(Reason.COMPLETED, "every request was answered"))
    elif process.spec.expire_after_idle and not process.spec.suspend:
        cause = Cause(Reason.EXPIRED, f"it had no request for {process.spec.expire_after_idle}")
        yield process.idle_since + seconds(process.spec.expire_after_idle), do.EndProcess(cause)


_RULES = (
    _terminated,
    _past_deadline,
    _stage_finished,
    _decision_expired,
    _clock,
    _next_turn,
    _next_child,
    _nothing_left,
    _schedule_pod,
    _pod_not_starting,
    _worker_silent,
    _turn_stalled,
)

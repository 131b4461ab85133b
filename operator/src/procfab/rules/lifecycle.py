"""What a living process does next.

Each rule looks at the snapshot and yields actions, each with the time at which it falls due. `next_action` picks the
first that is due, in the order of `_RULES`. The kernel carries it out and asks again, until all that is left lies in
the future; the earliest of that is when to look again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from procfab.model.fields import seconds
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Pod, Stage
from procfab.rules import actions as do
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


def _others_have_spoken(s: Snapshot) -> Agenda:
    if s.to_hear:
        yield AT_ONCE, do.Hear(s.to_hear)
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
    if s.next_child:
        yield AT_ONCE, do.StartChild(s.next_child)


def _pod_not_needed(s: Snapshot) -> Agenda:
    if not (s.pod and s.pod_spec):
        return
    release = do.ReleasePod(s.pod)
    if s.process.spec.suspend:
        if not (s.turn and s.turn.in_side_effect):
            yield AT_ONCE, release
    elif s.turn and s.turn_is_due:
        if s.pod.version != s.turn.request.version:
            yield AT_ONCE, release
    elif s.pod.idle_since is None or _is_not_worth_keeping(s, s.pod):
        yield AT_ONCE, release
    else:
        yield s.pod.idle_since + seconds(s.process.spec.idle_timeout or s.pod_spec.worker.idle_timeout), release


def _is_not_worth_keeping(s: Snapshot, pod: Pod) -> bool:
    is_outdated = not s.started and pod.version != s.contract_version
    waits_for_a_person = bool(s.started) and all(request.paused_at is not None for request in s.started)
    return s.capacity.has_queue or is_outdated or waits_for_a_person


def _pod_not_starting(s: Snapshot) -> Agenda:
    pod = s.pod
    if pod and s.pod_spec and s.turn and pod.created_at is not None and (pod.seen_at is None or not pod.bound):
        timeout = s.pod_spec.worker.start_timeout
        why = f"{pod.problem.reason}: {pod.problem.message}" if pod.problem else "its worker never called the kernel"
        cause = Cause(Reason.START_FAILED, f'pod "{pod.name}" did not start within {timeout}: {why}')
        yield max(pod.created_at, s.listening_since) + seconds(timeout), do.FailAttempt(s.turn.request, cause)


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


def _pod_needed(s: Snapshot) -> Agenda:
    version = s.turn.request.version if s.turn and s.turn_is_due and not s.pod else None
    is_queued = s.process.in_line_since is not None
    if version is None or _workspace_in_use(s):
        if is_queued:
            yield AT_ONCE, do.LeaveQueue()
    elif s.capacity.has_warm_pod or (s.capacity.pods < s.capacity.max_pods and s.capacity.refusal is None):
        yield AT_ONCE, do.PlanPod(version)
    elif not is_queued:
        yield AT_ONCE, do.JoinQueue()


def _workspace_in_use(s: Snapshot) -> bool:
    return bool(s.old_pod_remains and s.turn and s.turn.spec and s.turn.spec.worker.workspace)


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
    _others_have_spoken,
    _clock,
    _next_turn,
    _next_child,
    _nothing_left,
    _pod_not_needed,
    _pod_not_starting,
    _worker_silent,
    _turn_stalled,
    _pod_needed,
)

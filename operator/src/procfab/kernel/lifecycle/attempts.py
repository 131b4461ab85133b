"""Admitting a request, and what follows when an attempt at it fails or loses its pod."""

from procfab.kernel.lifecycle import deadlocks, endings, escalation, output, requests
from procfab.kernel.pods import pods
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Alarm, MailboxEvent, Pod, Request, Role, Stage
from procfab.model.values import printable
from procfab.rules import failure, success


def admit(work: UnitOfWork, request: Request, version: str) -> None:
    process = work.process(request.process)
    request.version = version
    process.limits = requests.limits_for(work, process, request)
    model = process.spec.model
    if model and model not in work.spec(request).capabilities.models:
        message = f'spec.model is "{model}", which is not in capabilities.models of contract "{process.contract}"'
        endings.end_request(work, request, Cause(Reason.INVALID_SPEC, message))
    elif request.role is Role.ALARM:
        return
    elif fault := success.feedback(work.validate(request, success.of_input(process.contract, work.spec(request)))):
        endings.end_request(work, request, Cause(Reason.INVALID_INPUT, fault))


def fail(work: UnitOfWork, request: Request, cause: Cause) -> None:
    """Every failed attempt costs its pod: nothing says what state the worker was left in."""
    process = work.process(request.process)
    pods.fence(work, work.live_pod(process))
    request.failures += 1
    process.attempts = request.attempts = request.failures  # one whose pod never started counts too
    process.log_tail = cause.log_tail
    delay = failure.retry_delay(work.spec(request).failure, request.attempts)
    escalation.remember(work, request, cause)
    request.pod_losses = 0
    if delay is None:
        escalation.begin(work, request, cause)
        return
    work.warn(process, Cause(cause.reason, f"attempt {request.attempts} failed: {cause.message}"), request)
    start_over(work, request, f"{cause.reason}: {cause.message}")
    request.retry_at = work.now + delay


def start_over(work: UnitOfWork, request: Request, feedback: str) -> None:
    """For a retry or a revision: the input comes again, with a fresh journal."""
    endings.end_epoch(work, request)
    work.tx.remove_all(Alarm, request=request.id)
    output.take_back(work, request)
    request.feedback, request.stage = printable(feedback, 8000), Stage.WORK
    requests.post_input(work, request)
    if work.process(request.process).turn:  # it now stands behind another request's turn, which may be waiting for it
        deadlocks.break_cycles(work)


def lose_pod(work: UnitOfWork, pod: Pod, cause: Cause) -> None:
    request = _interrupted(work, pod)
    pods.fence(work, pod)
    if request is None:
        return
    request.pod_losses += 1
    if request.pod_losses > work.settings.limits.pod_losses:
        fail(work, request, Cause(cause.reason, f"it lost {request.pod_losses} pods; the last time, {cause.message}"))
    else:
        work.warn(work.process(pod.process), Cause(Reason.POD_LOST, f"{cause.message}; resuming on another"), request)


def pod_ended(work: UnitOfWork, id: str, finding: failure.Lost | failure.Crashed) -> None:
    pod = work.tx.load(Pod, id)
    if pod.process is None:
        pods.discard(work, pod, finding.cause)
        return
    request = _interrupted(work, pod)
    # A worker that dies between turns has done nothing wrong to the turn that comes next.
    if isinstance(finding, failure.Crashed) and request and pod.idle_since is None:
        fail(work, request, finding.cause)
    else:
        lose_pod(work, pod, finding.cause)


def _interrupted(work: UnitOfWork, pod: Pod) -> Request | None:
    """The request whose turn the pod had, or was started for."""
    turn = work.tx.get(MailboxEvent, work.process(pod.process).turn)
    if pod.fenced_at is not None or turn is None or turn.parked:
        return None
    request = work.request(turn.request)
    return request if request.version == pod.version and request.retry_at is None else None

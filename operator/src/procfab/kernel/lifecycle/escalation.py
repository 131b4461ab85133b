"""When retries and revisions are spent: a recovery process, then a person, then failure."""

from procfab.kernel.lifecycle import children, endings, questions, requests
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.process import ProcessSpec, ProcessType
from procfab.model.reasons import Cause
from procfab.model.records import Alarm, DecisionKind, Request, Role, Stage
from procfab.model.values import dump, printable

MAX_RECOVERIES = 3  # a recovery that always says "retry" must not loop until the deadline


def remember(work: UnitOfWork, request: Request, cause: Cause) -> None:
    attempt = {"reason": cause.reason, "message": printable(cause.message), "logTail": cause.log_tail}
    work.save(request, "attempts", dump([*(work.value(request.id, "attempts") or ()), attempt]))


def begin(work: UnitOfWork, request: Request, cause: Cause) -> None:
    spec = work.spec(request)
    request.failure = Cause(cause.reason, printable(cause.message), cause.log_tail)
    if spec.failure.recovery is None or request.recoveries >= MAX_RECOVERIES:
        after_recovery(work, request, ask=spec.failure.escalate)
        return
    _stand_down(work, request, Stage.RECOVERY)
    request.recoveries += 1
    input = {
        "task": spec.task,
        "input": work.value(request.id, "input"),
        "attempts": work.value(request.id, "attempts"),
    }
    recovery = ProcessSpec(contract=spec.failure.recovery.contract, type=ProcessType.RECOVERY)
    children.create(work, request, Role.RECOVERY, recovery, dump(input))


def after_recovery(work: UnitOfWork, request: Request, *, ask: bool, advice: str = "") -> None:
    assert request.failure
    if not ask:
        give_up(work, request, advice and f"recovery says: {advice}")
        return
    _stand_down(work, request, Stage.PERSON)
    subject = {
        "input": work.value(request.id, "input"),
        "attempts": work.value(request.id, "attempts"),
        "advice": advice,
    }
    summary = f"Try again? {request.failure.reason}: {request.failure.message}"
    questions.put(work, request, DecisionKind.FAILURE, summary, subject)


def give_up(work: UnitOfWork, request: Request, remark: str) -> None:
    """The reason stays that of the failure, whoever was asked about it."""
    failure = request.failure
    assert failure
    message = f"{printable(failure.message, 1500)} ({remark})" if remark else failure.message
    endings.end_request(work, request, Cause(failure.reason, message, failure.log_tail))


def _stand_down(work: UnitOfWork, request: Request, stage: Stage) -> None:
    endings.end_epoch(work, request)
    work.tx.remove_all(Alarm, request=request.id)
    request.stage = stage
    if request.started_at is None:  # no pod ever started
        requests.start(work, work.process(request.process), request)

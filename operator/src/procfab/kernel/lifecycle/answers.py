"""What an answer goes through: output schema, checks, reviewer, then end-request hooks."""

from procfab.kernel.lifecycle import attempts, children, endings, escalation
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import Json
from procfab.model.process import ProcessSpec, ProcessType
from procfab.model.reasons import Cause, Phase, Reason
from procfab.model.records import Alarm, Call, MailboxEvent, Process, Request, Role, Stage
from procfab.model.values import dump, encode
from procfab.rules import success


def answer(work: UnitOfWork, request: Request, result: Json) -> None:
    text = encode(result, "the answer")
    if fault := _fault(work, request, text):
        _send_back(work, request, Reason.CONTRACT_VIOLATED, fault)
        return
    work.save(request, "result", text)
    request.result_bytes = len(text.encode())
    spec = work.spec(request)
    if spec.success.review is None:
        _run_sync_hooks(work, request)
        return
    endings.end_epoch(work, request)
    request.stage = Stage.REVIEW
    case = {
        "task": spec.task,
        "rules": spec.constraints.rules,
        "input": work.value(request.id, "input"),
        "result": result,
    }
    reviewer = ProcessSpec(contract=spec.success.review.contract, type=ProcessType.REVIEWER)
    children.create(work, request, Role.REVIEWER, reviewer, dump(case))


def answer_if_nothing_pends(work: UnitOfWork, request: Request) -> None:
    if request.finished_at is not None or request.stage is not Stage.WORK:
        return
    tx = work.tx
    if not (
        tx.exists(MailboxEvent, request=request.id)
        or tx.exists(Alarm, request=request.id)
        or tx.exists(Call, request=request.id, epoch=request.epoch, in_background=True)
        or tx.exists(Process, parent_request=request.id, finished_at=None, role=Role.CHILD)
    ):
        answer(work, request, None)


def hear(work: UnitOfWork, request: Request) -> None:
    """The processes that its stage waited for have all ended."""
    heard = work.tx.find(Process, parent_request=request.id, parent_epoch=request.epoch, order="position")
    if request.stage is Stage.REVIEW:
        _hear_reviewer(work, request, heard[0])
    elif request.stage is Stage.RECOVERY:
        _hear_recovery(work, request, heard[0])
    else:
        _hear_hooks(work, request, [hook for hook in heard if hook.role is Role.HOOK])


def _hear_reviewer(work: UnitOfWork, request: Request, reviewer: Process) -> None:
    if reviewer.phase is not Phase.SUCCEEDED:  # an answer that nobody has checked does not go out
        why = f"{reviewer.cause.reason}: {reviewer.cause.message}"
        _refuse(work, request, Cause(Reason.REVIEW_FAILED, f'reviewer "{reviewer.name}" gave no verdict ({why})'))
        return
    reply = work.value(reviewer.last_answered, "result")
    feedback = reply.get("feedback") or "the reviewer gave no reason"
    if reply["verdict"] == "approve":
        _run_sync_hooks(work, request)
    elif reply["verdict"] == "revise":
        _send_back(work, request, Reason.REVIEW_REJECTED, feedback)
    else:
        _refuse(work, request, Cause(Reason.REVIEW_REJECTED, f'reviewer "{reviewer.name}" rejected it: {feedback}'))


def _hear_recovery(work: UnitOfWork, request: Request, recovery: Process) -> None:
    assert request.failure
    reply = work.value(recovery.last_answered, "result") if recovery.phase is Phase.SUCCEEDED else {}
    action, advice = reply.get("action"), reply.get("feedback") or ""
    fault = _fault(work, request, dump(reply.get("result"))) if action == "resolve" else None
    if action == "retry":
        attempts.start_over(work, request, advice or f"{request.failure.reason}: {request.failure.message}")
    elif action in ("escalate", "fail"):
        escalation.after_recovery(work, request, ask=action == "escalate", advice=advice)
    elif action == "resolve" and fault is None:
        answer(work, request, reply.get("result"))
    else:
        why = fault or f"{recovery.cause.reason}: {recovery.cause.message}"
        work.warn(work.process(request.process), Cause(Reason.RECOVERY_FAILED, f'"{recovery.name}": {why}'), request)
        escalation.after_recovery(work, request, ask=work.spec(request).failure.escalate)


def _hear_hooks(work: UnitOfWork, request: Request, hooks: list[Process]) -> None:
    replies = [work.value(hook.last_answered, "result") for hook in hooks if hook.phase is Phase.SUCCEEDED]
    more = [reply["continue"] for reply in replies if isinstance(reply, dict) and reply.get("continue")]
    if feedback := "\n".join(text for text in more if isinstance(text, str)):
        _send_back(work, request, Reason.CONTRACT_VIOLATED, feedback)
        return
    _complete(work, request)


def _run_sync_hooks(work: UnitOfWork, request: Request) -> None:
    if all(hook.is_async for hook in work.spec(request).hooks.end_request):
        _complete(work, request)
        return
    endings.end_epoch(work, request)
    request.stage = Stage.HOOKS
    _run_hooks(work, request, Role.HOOK)


def _complete(work: UnitOfWork, request: Request) -> None:
    endings.end_request(work, request, Cause(Reason.COMPLETED, "the request was answered"))
    _run_hooks(work, request, Role.ASYNC_HOOK)


def _run_hooks(work: UnitOfWork, request: Request, role: Role) -> None:
    for hook in work.spec(request).hooks.end_request:
        if hook.is_async == (role is Role.ASYNC_HOOK):
            input = f'{{"input":{work.text(request.id, "input")},"result":{work.text(request.id, "result")}}}'
            children.run_hook(work, request, role, hook.contract, input)


def _fault(work: UnitOfWork, request: Request, result: str) -> str | None:
    items = success.of_answer(work.spec(request), work.process(request.process).spec.type)
    return success.feedback(work.validate(request, items, result))


def _send_back(work: UnitOfWork, request: Request, reason: Reason, feedback: str) -> None:
    if request.revisions >= work.spec(request).success.max_revisions:
        message = f"the answer was still rejected after {request.revisions} revisions: {feedback}"
        _refuse(work, request, Cause(reason, message))
        return
    request.revisions += 1
    work.warn(work.process(request.process), Cause(Reason.REVISING, f"the answer went back: {feedback}"), request)
    attempts.start_over(work, request, feedback)


def _refuse(work: UnitOfWork, request: Request, cause: Cause) -> None:
    """The worker has had its revisions, so there is no retry."""
    request.failures += 1
    escalation.remember(work, request, cause)
    escalation.begin(work, request, cause)

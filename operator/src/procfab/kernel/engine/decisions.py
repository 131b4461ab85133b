"""What follows when a decision is approved, is denied or expires."""

from pydantic import ValidationError

from procfab.kernel.calls import tool_calls
from procfab.kernel.lifecycle import endings, questions, stages, waits
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.contract import Budget
from procfab.model.fields import Json, explain
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Decision, DecisionKind, Entry, Request
from procfab.model.values import BadValue, dump, printable
from procfab.rules import budgets
from procfab.rules.conditions import timestamp
from procfab.rules.requests import Outcome


def expire(work: UnitOfWork, decision: Decision) -> None:
    deny(work, decision, expiry(decision))


def expiry(decision: Decision) -> str:
    return f"denied by expiry: nobody decided before {timestamp(decision.expires_at)}"


def approve(work: UnitOfWork, decision: Decision, answer: Json, verdict: str) -> None:
    request, subject = work.request(decision.request), work.value(decision.id, "subject")
    questions.close(work, decision, verdict)
    match decision.kind:
        case DecisionKind.QUESTION:
            waits.answer_wait(work, work.tx.load(Entry, decision.entry), {"value": _reply(subject["options"], answer)})
        case DecisionKind.FAILURE:
            advice = answer if isinstance(answer, str | None) else dump(answer)
            stages.proceed(work, request, Outcome.APPROVE, advice=advice or "")
        case DecisionKind.BUDGET:
            _extend(work, request, subject["extension"] if answer is None else answer)
        case _ if answer is not None:
            raise BadValue(f"a {decision.kind} is approved as it is or denied, and takes no answer")
        case DecisionKind.TOOL:
            tool_calls.release(work, work.tx.load(Entry, decision.entry))


def _reply(options: list[Json] | None, answer: Json) -> Json:
    if options and dump(answer) not in map(dump, options):
        raise BadValue(printable(f"the answer must be one of {dump(options)}"))
    return True if answer is None and not options else answer


def _extend(work: UnitOfWork, request: Request, extension: Json) -> None:
    assert request.limits
    try:
        more = Budget.model_validate(extension)
    except ValidationError as error:
        raise BadValue(f'{explain(error, "answer")}; write what to add, such as {{"tokens": 50000}}') from None
    work.process(request.process).limits = request.limits = budgets.extended(request.limits, more)
    request.warning = None


def deny(work: UnitOfWork, decision: Decision, verdict: str) -> None:
    request, verdict = work.request(decision.request), printable(verdict, 400)
    freed = questions.close(work, decision, verdict)
    match decision.kind:
        case DecisionKind.QUESTION:
            error = {"type": "Denied", "message": f"the question was {verdict}"}
            waits.answer_wait(work, work.tx.load(Entry, decision.entry), {"error": error})
        case DecisionKind.TOOL:
            tool_calls.forbid(work, work.tx.load(Entry, decision.entry), f"the call was {verdict}")
        case DecisionKind.DELEGATE:
            endings.end_request(work, request, Cause(Reason.DENIED, f"its start was {verdict}"))
        case DecisionKind.FAILURE:
            stages.proceed(work, request, Outcome.DENY, advice=f"another try was {verdict}")
        case DecisionKind.BUDGET:
            request.extension_denied = True
            message = f"{work.value(decision.id, 'subject')['cause']} (an extension was {verdict})"
            for asker in freed:
                endings.end_request(work, asker, Cause(Reason.BUDGET_EXCEEDED, message))

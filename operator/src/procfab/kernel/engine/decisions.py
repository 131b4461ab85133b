"""What people decide: listing the open questions, and acting on an answer, a refusal or an expiry."""

from pydantic import ValidationError

from procfab.kernel.calls import tool_calls
from procfab.kernel.lifecycle import attempts, endings, escalation, questions, waits
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.contract import Budget
from procfab.model.fields import Json, Object, explain
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Decision, DecisionKind, Entry, Pod, Process, Request
from procfab.model.values import BadValue, dump, encode, printable
from procfab.rules import budgets
from procfab.rules.conditions import timestamp


class NothingToDecide(Exception):
    """No such process, or it has never asked this."""


class AlreadyDecided(Exception):
    """The message says by whom, or that it expired."""


class NotAPerson(Exception):
    """No worker decides, whatever rights it has been given."""


def pending(work: UnitOfWork, namespace: str, name: str | None = None) -> list[Object]:
    """The open questions of a namespace, or of one process, oldest first."""
    found = work.tx.find(Decision, closed_at=None, namespace=namespace, order="created_at, position")
    return [questions.describe(work, each) for each in found if name in (None, work.process(each.process).name)]


def decide(
    work: UnitOfWork,
    namespace: str,
    name: str,
    user: str,
    *,
    approve: bool,
    answer: Json = None,
    reason: str = "",
    id: str | None = None,
) -> Object:
    """Raises `BadValue` if `answer` does not suit the question, or if `id` is needed to tell several apart.

    `answer` is the reply to a question, the feedback for another try after a failure, or a budget's extension.
    """
    account = user.removeprefix("system:serviceaccount:").replace(":", "/")
    if account != user and work.tx.exists(Pod, id=account):
        raise NotAPerson(f"{user} is a worker, and no worker can decide")
    decision = _choose(work, namespace, name, id)
    verdict = f"{'approved' if approve else 'denied'} by {user}" + (f": {reason}" if reason else "")
    if approve:
        encode(answer, "the answer")
        _approve(work, decision, answer, verdict + (f" (answer: {dump(answer)})" if answer is not None else ""))
    else:
        _deny(work, decision, verdict)
    return questions.describe(work, decision) | {"verdict": decision.verdict}


def expire(work: UnitOfWork, decision: Decision) -> None:
    _deny(work, decision, _expiry(decision))


def _expiry(decision: Decision) -> str:
    return f"denied by expiry: nobody decided before {timestamp(decision.expires_at)}"


def _choose(work: UnitOfWork, namespace: str, name: str, id: str | None) -> Decision:
    process = work.tx.first(Process, namespace=namespace, name=name, deleted=False)
    asked = work.tx.find(Decision, process=process.id, order="position") if process else []
    asked = [decision for decision in asked if id in (None, decision.id)]
    if not asked:
        raise NothingToDecide(f'process "{name}" waits for no {f"decision {id}" if id else "decision"}')
    still_open = [decision for decision in asked if decision.closed_at is None and decision.expires_at > work.now]
    if not still_open:
        last = asked[-1]
        raise AlreadyDecided(f'decision {last.id} of process "{name}" was {last.verdict or _expiry(last)}')
    if len(still_open) > 1:
        raise BadValue(f'process "{name}" waits for several decisions; name one: {", ".join(d.id for d in still_open)}')
    return still_open[0]


def _approve(work: UnitOfWork, decision: Decision, answer: Json, verdict: str) -> None:
    request, subject = work.request(decision.request), work.value(decision.id, "subject")
    questions.close(work, decision, verdict)
    match decision.kind:
        case DecisionKind.QUESTION:
            waits.answer_wait(work, work.tx.load(Entry, decision.entry), {"value": _reply(subject["options"], answer)})
        case DecisionKind.FAILURE:
            assert request.failure
            advice = answer if isinstance(answer, str | None) else dump(answer)
            attempts.start_over(work, request, advice or f"{request.failure.reason}: {request.failure.message}")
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


def _deny(work: UnitOfWork, decision: Decision, verdict: str) -> None:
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
            escalation.give_up(work, request, f"another try was {verdict}")
        case DecisionKind.BUDGET:
            request.extension_denied = True
            message = f"{work.value(decision.id, 'subject')['cause']} (an extension was {verdict})"
            for asker in freed:
                endings.end_request(work, asker, Cause(Reason.BUDGET_EXCEEDED, message))

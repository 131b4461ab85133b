"""A person's word on an open decision."""

from procfab.kernel.engine import decisions
from procfab.kernel.lifecycle import questions
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.fields import Json, Object
from procfab.model.records import Decision, Pod, Process
from procfab.model.refusals import AlreadyDecided, NotAPerson, NotFound
from procfab.model.values import BadValue, dump, encode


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
        decisions.approve(
            work, decision, answer, verdict + (f" (answer: {dump(answer)})" if answer is not None else "")
        )
    else:
        decisions.deny(work, decision, verdict)
    return questions.describe(work, decision) | {"verdict": decision.verdict}


def _choose(work: UnitOfWork, namespace: str, name: str, id: str | None) -> Decision:
    process = work.tx.first(Process, namespace=namespace, name=name, deleted=False)
    asked = work.tx.find(Decision, process=process.id, order="position") if process else []
    asked = [decision for decision in asked if id in (None, decision.id)]
    if not asked:
        raise NotFound(f'process "{name}" waits for no {f"decision {id}" if id else "decision"}')
    still_open = [decision for decision in asked if decision.closed_at is None and decision.expires_at > work.now]
    if not still_open:
        last = asked[-1]
        raise AlreadyDecided(f'decision {last.id} of process "{name}" was {last.verdict or decisions.expiry(last)}')
    if len(still_open) > 1:
        raise BadValue(f'process "{name}" waits for several decisions; name one: {", ".join(d.id for d in still_open)}')
    return still_open[0]

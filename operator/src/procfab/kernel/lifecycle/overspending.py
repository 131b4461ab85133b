"""What happens to a request that asks for more than is left."""

from procfab.kernel.lifecycle import endings, questions, requests
from procfab.kernel.pods import pods
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.documents import text
from procfab.model.reasons import Cause
from procfab.model.records import Decision, DecisionKind, Entry, Request
from procfab.rules.budgets import Shortfall
from procfab.rules.requests import may_extend_budget


def stop(work: UnitOfWork, request: Request, short: Cause, entry: Entry | None = None) -> None:
    """Ends it, unless the budget's owner lets a person extend it. Either way its pod goes.

    `entry` is the effect that asked. If the turn is to resume, it must ask again.
    """
    owner = work.tx.get(Request, short.payer) if isinstance(short, Shortfall) else None
    if not (isinstance(short, Shortfall) and owner and may_extend_budget(owner, work.spec(owner))):
        if entry:
            entry.error = short.message
        endings.end_request(work, request, short)
        return
    decision = work.tx.first(
        Decision, process=owner.process, closed_at=None, request=owner.id, kind=DecisionKind.BUDGET
    )
    if decision is None:
        assert owner.limits
        subject = {"cause": short.message, "limits": owner.limits.wire(), "extension": short.extension.wire()}
        decision = questions.put(work, owner, DecisionKind.BUDGET, f"Extend the budget? {short.message}", text(subject))
    request.blocked_on = decision.id
    requests.sync_clock(work, request)
    if entry:
        work.tx.remove(entry)
    pods.fence(work, work.live_pod(work.process(request.process)))

"""Every limit that binds a request: its own budget, its ancestors', and their contracts' daily budgets."""

from decimal import Decimal

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.money import PLACES
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Call, Request
from procfab.model.status import Usage
from procfab.rules import budgets, reservations
from procfab.rules.reservations import BudgetScope
from procfab.store import locks, queries

DAY = 86400.0
_NAMES = {field: info.alias or field for field, info in Usage.model_fields.items()}


def for_models(work: UnitOfWork, request: Request) -> list[BudgetScope]:
    found = []
    for link in work.lineage(request):
        found += _own(work, link, "tokens", "usd") + _daily(work, link, is_binding=True)
    return found


def _own(work: UnitOfWork, request: Request, *fields: str) -> list[BudgetScope]:
    owner = work.process(request.process)
    return [
        BudgetScope(
            what=(name := _NAMES[field]),
            limit=Decimal(limit),
            spent=Decimal(getattr(request.usage, field)),
            reserved=Decimal(getattr(request.reserved, field)),
            whose=f'the request of process "{owner.name}"',
            remedy=f'raise constraints.budget.{name} in contract "{owner.contract}", or the budget that lowers it',
            payer=request.id,
        )
        for field in fields
        if (limit := getattr(request.limits, field, None)) is not None
    ]


def _daily(work: UnitOfWork, request: Request, *, is_binding: bool = False) -> list[BudgetScope]:
    daily, owner = work.spec(request).constraints.daily_budget, work.process(request.process)
    if daily.tokens is None and daily.usd is None:
        return []
    if is_binding:
        work.tx.need(locks.daily_budget(owner.contract_id))
    # A minute counts until all of it is a day old.
    tokens, picos, reserved_tokens, reserved_picos = queries.spent_since(
        work.tx, owner.contract_id, work.now - DAY - 60
    )
    figures: dict[str, tuple[int | Decimal | None, int | Decimal, int | Decimal]] = {
        "tokens": (daily.tokens, tokens, reserved_tokens),
        "usd": (daily.usd, Decimal(picos).scaleb(-PLACES), Decimal(reserved_picos).scaleb(-PLACES)),
    }
    whose = f'contract "{owner.contract}", over the last 24 hours,'
    remedy = "wait, or raise constraints.dailyBudget"
    return [
        BudgetScope(what, Decimal(limit), Decimal(spent), Decimal(reserved), whose, remedy, contract=owner.contract_id)
        for what, (limit, spent, reserved) in figures.items()
        if limit is not None
    ]


def buckets(work: UnitOfWork, payers: list[Request]) -> tuple[str, ...]:
    """This minute's bucket for each contract that pays. They are kept by name, so spend outlives any deletion."""
    minute = work.now // 60 * 60
    return tuple(sorted({f"{work.process(payer.process).contract_id}/{minute:.0f}" for payer in payers}))


def book(work: UnitOfWork, call: Call, reserving: int, spent: Usage) -> list[str]:
    """Adds to the call's buckets what it has spent, and its reservation so many times. Returns their contracts."""
    reserved = reserving * call.reserved.tokens, reserving * picodollars(call.reserved)
    for id in call.tallies:
        contract, _, minute = id.rpartition("/")
        queries.add_spend(work.tx, id, contract, float(minute), spent.tokens, picodollars(spent), *reserved)
    return [id.rpartition("/")[0] for id in call.tallies]


def picodollars(usage: Usage) -> int:
    return int(usage.usd.scaleb(PLACES))


def charge(work: UnitOfWork, payers: list[Request], more: Usage) -> None:
    for payer in payers:
        payer.usage = budgets.add(payer.usage, more)
    for owner in {work.process(payer.process) for payer in payers}:
        owner.usage = budgets.add(owner.usage, more)
    for payer in payers:
        _warn_once(work, payer, more)


def _warn_once(work: UnitOfWork, request: Request, more: Usage) -> None:
    if request.warning or request.finished_at is not None:
        return
    scopes = _own(work, request, *(field for field, amount in vars(more).items() if amount))
    if text := reservations.warning(scopes + (_daily(work, request) if more.tokens else [])):
        request.warning = text
        work.warn(work.process(request.process), Cause(Reason.BUDGET_LOW, text), request)


def warning_for(work: UnitOfWork, request: Request) -> str | None:
    return next((link.warning for link in work.lineage(request) if link.warning), None)

"""The limits that a request runs under, and whether it may spend more."""

from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from pydantic.alias_generators import to_camel

from procfab.model.contract import Budget, ContractSpec
from procfab.model.fields import MAX_COUNT
from procfab.model.money import MAX_USD
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Process, Request
from procfab.model.settings import Defaults
from procfab.model.status import Limits, Usage
from procfab.model.values import BadValue


@dataclass(frozen=True, kw_only=True)
class Shortfall(Cause):
    """A request's budget does not cover what was asked of it."""

    payer: str
    extension: Budget  # as much again, or what was asked for if that is more


def shortfall(message: str, payer: str, what: str, limit: int | Decimal, asked: int | Decimal) -> Shortfall:
    extension = Budget.model_validate({what: min(max(limit, asked), MAX_USD) if what == "usd" else max(limit, asked)})
    return Shortfall(Reason.BUDGET_EXCEEDED, message, payer=payer, extension=extension)


def extended(limits: Limits, more: Budget) -> Limits:
    """What has no limit gets none."""
    pairs = {name: (getattr(limits, name), getattr(more, name)) for name in Budget.model_fields}
    sums = {name: limit + extra for name, (limit, extra) in pairs.items() if limit is not None and extra is not None}
    if any(total > (MAX_USD if name == "usd" else MAX_COUNT) for name, total in sums.items()):
        raise BadValue(f"a budget has at most {MAX_USD:,} usd, and {MAX_COUNT:,} of anything else")
    return limits.model_copy(update=sums)


def limits_for(spec: ContractSpec, lowered: Budget, defaults: Defaults, depth_left: int | None) -> Limits:
    """`depth_left` is what its ancestors allow below it."""
    constraints = spec.constraints
    return _shared_limits(
        deadline=constraints.deadline or defaults.deadline,
        max_depth=_lowest(constraints.max_depth, defaults.max_depth, depth_left),
        tokens=_lowest(constraints.budget.tokens, defaults.tokens, lowered.tokens),
        usd=min((usd for usd in (constraints.budget.usd, lowered.usd) if usd is not None), default=None),
        tool_calls=min((n for n in (constraints.budget.tool_calls, lowered.tool_calls) if n is not None), default=None),
        children=_lowest(constraints.budget.children, defaults.children, lowered.children),
        turns=_lowest(constraints.budget.turns, defaults.turns, lowered.turns),
    )


def lowered(limits: Limits, before: Budget, after: Budget) -> Limits:
    """What has not changed is left alone, since a person may have extended it."""
    changed = {name: limit for name, limit in after if limit is not None and limit != getattr(before, name)}
    lower = {name: limit for name, limit in changed.items() if (old := getattr(limits, name)) is None or limit < old}
    return limits.model_copy(update=lower)


_shared_limits = lru_cache(Limits)  # most requests have the same


def _lowest(own: int | None, default: int, bound: int | None) -> int:
    limit = default if own is None else own
    return limit if bound is None else min(limit, bound)


def add(usage: Usage, more: Usage, sign: int = 1) -> Usage:
    added = vars(more)
    return Usage(**{name: amount + sign * added[name] for name, amount in vars(usage).items()})


def overspend(request: Request, owner: Process, more: Usage) -> Shortfall | None:
    for field, asked in vars(more).items():
        limit = getattr(request.limits, field, None) if asked else None
        if limit is not None and getattr(request.usage, field) + asked > limit:
            name = to_camel(field)
            message = (
                f'the request of process "{owner.name}" has used its budget for {name} ({limit}); '
                f'raise constraints.budget.{name} in contract "{owner.contract}", or the budget that lowers it'
            )
            return shortfall(message, request.id, name, limit, asked)
    return None


def too_deep(process: str, limits: Limits) -> Cause | None:
    if limits.max_depth != 0:
        return None
    return Cause(
        Reason.BUDGET_EXCEEDED,
        f'process "{process}" may spawn no further level of descendants; '
        "raise constraints.maxDepth in its contract and its ancestors'",
    )

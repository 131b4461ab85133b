"""How a namespace stands against its AgentQuotas."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

from procfab.model.quantities import amount
from procfab.model.quota import Quota, QuotaSpec
from procfab.model.reasons import Cause, Reason
from procfab.model.status import QuotaUse


def day_of(time: float) -> str:
    return datetime.fromtimestamp(max(time, 0), UTC).date().isoformat()


def start_of(period: str, time: float) -> str:
    """The first day of the `monthly` or `daily` period that the time lies in."""
    day = day_of(time)
    return day if period == "daily" else f"{day[:-2]}01"


def figures(of: QuotaSpec | QuotaUse) -> dict[str, Decimal]:
    """Limits, or what is used of them, by the field's path."""
    found = {f"{period}.{what}": value for period in ("monthly", "daily") for what, value in getattr(of, period)}
    found |= {"processes": of.processes, "storage": None if of.storage is None else amount(of.storage)}
    return {name: Decimal(value) for name, value in found.items() if value is not None}


def exhausted(spec: QuotaSpec, use: QuotaUse) -> list[str]:
    used = figures(use)
    return [name for name, limit in figures(spec).items() if name in used and used[name] >= limit]


def out_of_storage(namespace: str, quotas: Iterable[Quota], stored: int) -> Cause | None:
    for quota in quotas:
        if quota.spec.storage is not None and stored >= amount(quota.spec.storage):
            return _exceeded(namespace, quota, f"storage ({quota.spec.storage})", "delete processes that have ended")
    return None


def no_room_for_file(namespace: str, quotas: Iterable[Quota], stored: int, size: int) -> Cause | None:
    for quota in quotas:
        if quota.spec.storage is not None and stored + size > amount(quota.spec.storage):
            allowed = (
                f'the storage ({quota.spec.storage}) that AgentQuota "{quota.name}" allows namespace "{namespace}"'
            )
            remedy = "delete processes that have ended, or have an administrator raise it"
            return Cause(Reason.QUOTA_EXCEEDED, f"{size:,} more bytes do not fit in {allowed}; {remedy}")
    return None


def is_worth_recording(quotas: Iterable[Quota], files: int, recorded: int, measured: int) -> bool:
    """Whether a size of the store has crossed a limit, or has moved by a hundredth of one."""
    limits = [amount(quota.spec.storage) - files for quota in quotas if quota.spec.storage is not None]
    moved = abs(measured - recorded)
    return any((recorded >= limit) != (measured >= limit) or 100 * moved > limit + files for limit in limits)


def too_many(namespace: str, quotas: Iterable[Quota], others: int) -> Cause | None:
    """Whether one more process may join so many."""
    for quota in quotas:
        if quota.spec.processes is not None and others >= quota.spec.processes:
            return _exceeded(namespace, quota, f"processes ({quota.spec.processes:,})", "wait for some to end")
    return None


def _exceeded(namespace: str, quota: Quota, limit: str, remedy: str) -> Cause:
    message = f'namespace "{namespace}" has all the {limit} that AgentQuota "{quota.name}" allows'
    return Cause(Reason.QUOTA_EXCEEDED, f"{message}; {remedy}, or have an administrator raise it")


def quantity(size: int) -> str:
    """Rounded down, to three digits or more."""
    power = min(max(int(math.log2(max(size, 1) / 100)) // 10, 0), 4)
    return f"{size // 1024**power}{('', 'Ki', 'Mi', 'Gi', 'Ti')[power]}"

"""A worker's CPU, memory and disk: the contract's figures laid over the chart's."""

import math
from decimal import Decimal

from procfab.model.fields import Object
from procfab.model.quantities import amount
from procfab.model.worker import Resources

_DISK = "ephemeral-storage"
_LEAST_WORKABLE = {"cpu": Decimal("0.05"), "memory": Decimal(32 * 2**20)}  # limits, for the runtime


def fault(resources: Resources) -> str | None:
    for name, limit in resources.limits.items():
        if amount(limit) <= 0:
            return f"limits.{name} is {limit}, which Kubernetes reads as unlimited; set a limit above zero"
        if amount(request := resources.requests.get(name, 0)) > amount(limit):
            return f"requests.{name} ({request}) is above its limit ({limit})"
    return None


def in_force(own: Resources, defaults: Resources) -> Resources:
    """A default gives way where it would put a request above its limit."""
    requests, limits = defaults.requests | own.requests, defaults.limits | own.limits
    for name in requests.keys() & limits.keys():
        if amount(requests[name]) > amount(limits[name]):
            requests[name] = limits[name] = own.requests.get(name, limits[name])
    return Resources(requests=requests, limits=limits)


def of_worker(own: Resources, defaults: Resources) -> Resources:
    """Kubernetes takes a limit for the request if there is none. The chart's limit on disk is only a guard."""
    modest = {} if _DISK in own.limits else {_DISK: "16Mi"}
    return in_force(own, Resources(requests=modest | defaults.requests, limits=defaults.limits))


def within(ranges: list[Object], wanted: Resources, *, beside: Resources) -> Resources:
    """The figures nearest to `wanted` that LimitRanges admit, for a container that shares its pod with one other.

    `ranges` are the entries of their `spec.limits`.
    """
    requests, limits = dict(wanted.requests), dict(wanted.limits)
    for name, quantity in wanted.limits.items():

        def bounds(field: str, *types: str, name: str = name) -> list[Decimal]:
            return [amount(r[field][name]) for r in ranges if r["type"] in types and name in r.get(field, ())]

        least = max(bounds("min", "Container"), default=Decimal(0))
        rooms = (most - amount(beside.limits.get(name, 0)) for most in bounds("max", "Pod"))
        usable = [room for room in rooms if room >= _LEAST_WORKABLE.get(name, 1)]
        limit = max(min([amount(quantity), *bounds("max", "Container"), *usable]), least)
        asked = amount(requests.get(name, quantity))
        shares = (limit / ratio for ratio in bounds("maxLimitRequestRatio", "Container", "Pod"))
        request = min(max([asked, least, *shares]), limit)
        if (request, limit) != (asked, amount(quantity)):
            requests[name], limits[name] = _quantity(name, request), _quantity(name, limit)
    return Resources(requests=requests, limits=limits)


def _quantity(name: str, amount: Decimal) -> str:
    return f"{math.ceil(amount * 1000)}m" if name == "cpu" else str(math.ceil(amount))

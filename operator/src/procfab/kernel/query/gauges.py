"""How much there is of everything, by namespace and contract."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.observe.scans import Scan, rows

_PROCESSES = Scan("namespace, contract, phase", "processes", where="NOT deleted")
_PODS = Scan("namespace, contract, uid, fenced_at, seen_at, process, idle_since", "pods")
_EVENTS = Scan("p.namespace, p.contract", "events e JOIN processes p ON p.id = e.process", key=("e.id",))
_DECISIONS = Scan(
    "p.namespace, p.contract",
    "decisions d JOIN processes p ON p.id = d.process",
    key=("d.namespace", "d.created_at", "d.id"),
    where="d.closed_at IS NULL",
)
_FILES = Scan("id, size", "file_usage", where="size > 0")


@dataclass(frozen=True)
class Gauges:
    """Each row is a namespace, a contract, any further label, and a count."""

    file_bytes: dict[str, int]  # by namespace alone
    processes: list[Any]
    pods: list[Any]
    mailboxes: list[Any]
    decisions: list[Any]


async def take(kernel: Kernel) -> Gauges:
    processes = await _count(kernel, _PROCESSES)
    pods: Counter[tuple[str, ...]] = Counter()
    async for namespace, contract, uid, *facts in rows(kernel, _PODS):
        pods[namespace, contract, _state(*facts)] += uid is not None
    counts = (processes, pods, await _count(kernel, _EVENTS), await _count(kernel, _DECISIONS))
    file_bytes = {namespace: size async for namespace, size in rows(kernel, _FILES)}
    return Gauges(file_bytes, *([(*labels, count) for labels, count in each.items() if count] for each in counts))


async def _count(kernel: Kernel, scan: Scan) -> Counter[tuple[str, ...]]:
    counts: Counter[tuple[str, ...]] = Counter()
    async for labels in rows(kernel, scan):
        counts[labels] += 1
    return counts


def _state(fenced_at: float | None, seen_at: float | None, process: str | None, idle_since: float | None) -> str:
    if fenced_at is not None:
        return "stopping"
    if seen_at is None:
        return "starting"
    if process is None:
        return "warm"
    return "busy" if idle_since is None else "idle"

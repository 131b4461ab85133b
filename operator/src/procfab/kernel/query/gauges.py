"""How much there is of everything, by namespace and contract."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import Pod, Process
from procfab.store import queries


@dataclass(frozen=True)
class Gauges:
    """Each row is a namespace, a contract, any further label, and a count."""

    processes: list[Any]
    pods: list[Any]
    mailboxes: list[Any]
    decisions: list[Any]


def take(work: UnitOfWork) -> Gauges:
    pods = Counter((pod.namespace, pod.contract, _state(pod)) for pod in work.tx.find(Pod) if pod.uid)
    return Gauges(
        processes=work.tx.count_by(Process, "namespace, contract, phase", deleted=False),
        pods=[(*labels, count) for labels, count in pods.items()],
        mailboxes=queries.mailbox_depths(work.tx),
        decisions=queries.open_decisions(work.tx),
    )


def _state(pod: Pod) -> str:
    if pod.fenced_at is not None:
        return "stopping"
    if pod.seen_at is None:
        return "starting"
    if pod.process is None:
        return "warm"
    return "busy" if pod.idle_since is None else "idle"

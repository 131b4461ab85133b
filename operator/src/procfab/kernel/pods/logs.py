"""What worker pods logged, kept for as long as their process is."""

import json
from dataclasses import dataclass

from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.records import Log, Pod, Process
from procfab.store.filters import SET, Compare

KEPT_BYTES = 256 * 2**10  # of each pod
KEPT_PODS = 20  # of each process: a resident goes through pods without end


@dataclass(frozen=True)
class Sources:
    ended: bool  # no further line will come
    pods: list[Pod]


def keep(work: UnitOfWork, pod: Pod, log: bytes) -> None:
    """`log` is whole lines, each with its time in front. The first that is kept may be cut short."""
    if pod.process is None or work.tx.exists(Log, id=pod.id) or not work.tx.exists(Pod, id=pod.id):
        return
    if len(log) > KEPT_BYTES:
        cut = len(log) - KEPT_BYTES
        start = log.rfind(b"\n", 0, cut) + 1
        stamp = log.index(b" ", start)
        log = log[start:stamp] + " […] ".encode() + log[max(cut, stamp + 1) :]
    body = json.dumps(log.decode(errors="replace"), ensure_ascii=False)
    work.tx.add(Log(id=pod.id, process=pod.process, pod=pod.name, created_at=pod.claimed_at or 0, body=body))
    for _, id, _ in sorted(work.tx.count_by(Log, "created_at, id", process=pod.process))[:-KEPT_PODS]:
        work.tx.remove_all(Log, id=id)


@only_reads
def sources(work: UnitOfWork, process: str, since: float) -> Sources:
    """The pods that may still be asked for their logs."""
    pods = work.tx.find(Pod, process=process, created_at=SET)
    return Sources(not pods and _has_ended(work, process), [pod for pod in pods if (pod.claimed_at or 0) >= since])


@only_reads
def kept(work: UnitOfWork, process: str, since: float) -> dict[tuple[float, str], bytes]:
    """Each log, by the time at which its pod was claimed and the pod's name."""
    logs = work.tx.find(Log, process=process, created_at=Compare(">= ?", (since,)))
    work.tx.charge(size=sum(len(log.body) for log in logs))
    return {(log.created_at, log.pod): json.loads(log.body).encode() for log in logs}


def _has_ended(work: UnitOfWork, id: str) -> bool:
    process = work.tx.get(Process, id)
    return process is None or process.phase.final

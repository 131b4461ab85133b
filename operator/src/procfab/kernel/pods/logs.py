"""What worker pods logged, kept for as long as their process is."""

import json
from dataclasses import dataclass

from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.records import Log, Pod, Process
from procfab.store.filters import SET, Compare

KEPT_BYTES = 256 * 2**10  # of each pod
_AWAITED = "null"
KEPT_PODS = 20  # of each process: a resident goes through pods without end


@dataclass(frozen=True)
class Sources:
    ended: bool  # no further line will come
    pods: list[Pod]
    is_awaited: bool  # a pod that it has left is about to send its log


def expect(work: UnitOfWork, pod: Pod) -> None:
    """The pod's process is leaving it to a sibling."""
    _add(work, pod, _AWAITED)


def keep(work: UnitOfWork, pod: Pod, log: bytes) -> None:
    """`log` is whole lines, each with its time in front. Until a pod is clean, they are its last process's."""
    if not pod.is_being_cleaned:
        if pod.process and not work.tx.exists(Log, id=pod.tenure) and work.tx.exists(Pod, id=pod.id):
            _add(work, pod, _body(log))
    elif log:
        work.tx.set_all(Log, {"body": _body(log)}, id=pod.tenure_after(pod.reuses - 1), body=_AWAITED)
    else:
        work.tx.remove_all(Log, id=pod.tenure_after(pod.reuses - 1), body=_AWAITED)


def _body(log: bytes) -> str:
    """The first line that is kept may be cut short."""
    if len(log) > KEPT_BYTES:
        cut = len(log) - KEPT_BYTES
        start = log.rfind(b"\n", 0, cut) + 1
        stamp = log.index(b" ", start)
        log = log[start:stamp] + " […] ".encode() + log[max(cut, stamp + 1) :]
    return json.dumps(log.decode(errors="replace"), ensure_ascii=False)


def _add(work: UnitOfWork, pod: Pod, body: str) -> None:
    assert pod.process
    work.tx.add(Log(id=pod.tenure, process=pod.process, pod=pod.name, created_at=pod.claimed_at or 0, body=body))
    for _, id, _ in sorted(work.tx.count_by(Log, "created_at, id", process=pod.process))[:-KEPT_PODS]:
        work.tx.remove_all(Log, id=id)


@only_reads
def sources(work: UnitOfWork, process: str, since: float) -> Sources:
    """The pods that may still be asked for their logs."""
    pods = work.tx.find(Pod, process=process, created_at=SET)
    is_awaited = work.tx.exists(Log, process=process, body=_AWAITED)
    begun = [pod for pod in pods if (pod.claimed_at or 0) >= since and not pod.is_being_cleaned]
    return Sources(not (pods or is_awaited) and _has_ended(work, process), begun, is_awaited)


@only_reads
def kept(work: UnitOfWork, process: str, since: float) -> dict[tuple[float, str], bytes]:
    """Each log, by the time at which its pod was claimed and the pod's name."""
    logs = work.tx.find(Log, process=process, created_at=Compare(">= ?", (since,)))
    work.tx.charge(size=sum(len(log.body) for log in logs))
    return {(log.created_at, log.pod): json.loads(log.body).encode() for log in logs if log.body != _AWAITED}


def _has_ended(work: UnitOfWork, id: str) -> bool:
    process = work.tx.get(Process, id)
    return process is None or process.phase.final

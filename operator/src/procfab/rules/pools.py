"""What a contract's pool of warm pods needs. A warm pod is a convenience: it never stands in the way of real work."""

from dataclasses import dataclass, field

from procfab.model.fields import seconds
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Pod
from procfab.model.worker import Worker
from procfab.rules.reuse import SPARE_FOR

REFILL_DELAY = 0.25  # starting a pod takes CPU from the turn that has just claimed one
_MAX_BACKOFF = 300.0


@dataclass(frozen=True)
class Pool:
    version: str | None  # None if the contract is gone or not ready
    worker: Worker
    unclaimed: list[Pod]  # and not fenced; those that are ready first
    places: int  # left under maxPods
    is_contended: bool  # real work is waiting for a place, or for quota
    refill_at: float | None
    heartbeat_timeout: float
    listening_since: float
    spare: list[Pod] = field(default_factory=list)  # and not fenced


@dataclass
class PoolPlan:
    release: list[Pod] = field(default_factory=list)
    discard: list[tuple[Pod, Cause]] = field(default_factory=list)
    start: int = 0
    look_again: float | None = None


def plan_pool(pool: Pool, now: float) -> PoolPlan:
    current = [pod for pod in pool.unclaimed if pod.version == pool.version][: pool.worker.warm]
    plan, times = PoolPlan(release=[pod for pod in pool.unclaimed if pod not in current]), []
    for pod in current:
        due, cause = _deadline(pool, pod)
        if due is not None and due <= now:
            plan.discard.append((pod, cause))
        elif due is not None:
            times.append(due)
    for pod in pool.spare:
        if pod.version == pool.version and (until := (pod.idle_since or 0) + SPARE_FOR) > now:
            times.append(until)
        else:
            plan.release.append(pod)
    if pool.version and (missing := pool.worker.warm - len(current)):
        if pool.refill_at is not None and pool.refill_at > now:
            times.append(pool.refill_at)
        elif pool.is_contended or pool.places <= 0:
            times.append(now + 1)
        else:
            plan.start = min(missing, pool.places)
    plan.look_again = min(times, default=None)
    return plan


def _deadline(pool: Pool, pod: Pod) -> tuple[float | None, Cause]:
    if pod.seen_at is not None:
        cause = Cause(Reason.STALLED, f'pod "{pod.name}" sent no heartbeat')
        return max(pod.seen_at, pool.listening_since) + pool.heartbeat_timeout, cause
    timeout = pool.worker.start_timeout
    cause = pod.problem or Cause(Reason.START_FAILED, f'pod "{pod.name}" did not start within {timeout}')
    return None if pod.created_at is None else max(pod.created_at, pool.listening_since) + seconds(timeout), cause


def backoff(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 16), _MAX_BACKOFF)

"""Warm pods: started ahead with the worker's code loaded, and with no rights until a process claims one."""

from dataclasses import dataclass

from procfab.kernel.pods import pods
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.contract import ContractSpec
from procfab.model.fields import seconds
from procfab.model.records import Contract, Pod, Process
from procfab.model.status import Warm
from procfab.model.worker import Worker
from procfab.rules.pools import Pool, plan_pool
from procfab.store.filters import SET


@dataclass(frozen=True)
class PoolView:
    pods: list[tuple[Pod, ContractSpec]]
    status: Warm | None
    look_again: float | None


def maintain(work: UnitOfWork, namespace: str, name: str) -> PoolView:
    contract = work.tx.get(Contract, f"{namespace}/{name}")
    pool = _snapshot(work, namespace, name, contract)
    plan = plan_pool(pool, work.now)
    for pod in plan.release:
        pods.fence(work, pod)
    for pod, cause in plan.discard:
        pods.discard(work, pod, cause)
    for _ in range(plan.start):
        assert pool.version
        pods.add(work, namespace, name, pool.version)
    unclaimed = work.tx.find(Pod, namespace=namespace, contract=name, process=None)
    status = _status(contract, unclaimed) if contract and pool.worker.warm else None
    return PoolView([(pod, work.version(pod.version).spec) for pod in unclaimed], status, plan.look_again)


def _snapshot(work: UnitOfWork, namespace: str, name: str, contract: Contract | None) -> Pool:
    version = contract.version if contract else None
    worker = work.version(version).spec.worker if version else Worker()
    everyone = work.tx.find(Pod, namespace=namespace, contract=name, order="name")
    unclaimed = [pod for pod in everyone if pod.process is None and pod.fenced_at is None]
    with work.tx.unlocked():  # a pod that is refused makes room for itself
        is_refused = work.tx.exists(Pod, namespace=namespace, refused=True, fenced_at=None)
    return Pool(
        version=version,
        worker=worker,
        spare=[pod for pod in unclaimed if pod.is_spare],
        unclaimed=sorted((pod for pod in unclaimed if not pod.is_spare), key=lambda pod: pod.seen_at is None),
        places=(worker.max_pods or work.settings.defaults.max_pods) - len(everyone),
        is_contended=is_refused or work.tx.exists(Process, namespace=namespace, contract=name, in_line_since=SET),
        refill_at=contract.refill_at if contract else None,
        heartbeat_timeout=seconds(work.settings.worker.heartbeat_timeout),
        listening_since=work.listening_since,
    )


def _status(contract: Contract, unclaimed: list[Pod]) -> Warm:
    living = [pod for pod in unclaimed if pod.fenced_at is None and not pod.is_spare]
    ready = sum(pod.seen_at is not None for pod in living)
    last_problem = None if living and ready == len(living) else contract.warm_problem
    problem = next((pod.problem for pod in living if pod.problem), last_problem)
    return Warm(ready=ready, message=f"{problem.reason}: {problem.message}" if problem else None)

"""What the sweeps ask of the store as a whole."""

from dataclasses import dataclass

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.contract import ContractSpec
from procfab.model.records import Contract, Pod, Process, Request
from procfab.store.transaction import SET, at_most


@dataclass(frozen=True)
class Names:
    """Everything that the store takes to exist in Kubernetes, by namespace and name."""

    contracts: list[tuple[str, str]]
    processes: list[tuple[str, str]]
    messages: list[tuple[str, str]]


def names(work: UnitOfWork) -> Names:
    tx = work.tx
    with_pods = [work.process(id) for id, _ in tx.count_by(Pod, "process", process=SET)]
    return Names(
        contracts=[_split(id) for id, _ in tx.count_by(Contract, "id")]
        + [(namespace, name) for namespace, name, _ in tx.count_by(Pod, "namespace, contract", process=None)],
        processes=[(namespace, name) for namespace, name, _ in tx.count_by(Process, "namespace, name", deleted=False)]
        + [(process.namespace, process.name) for process in with_pods],
        messages=[_split(id) for id, _ in tx.count_by(Request, "message", message=SET)],
    )


def _split(id: str) -> tuple[str, str]:
    namespace, _, name = id.partition("/")
    return namespace, name


def expired_children(work: UnitOfWork) -> list[Process]:
    return work.tx.find(Process, deleted=False, delete_at=at_most(work.now), finished_at=SET)


def pod_ids(work: UnitOfWork) -> set[str]:
    return {id for id, _ in work.tx.count_by(Pod, "id")}


def unfenced_pod_ids(work: UnitOfWork) -> set[str]:
    return {id for id, _ in work.tx.count_by(Pod, "id", fenced_at=None)}


@dataclass(frozen=True)
class Use:
    contract: str
    spec: ContractSpec
    has_pods: bool


def versions_in_use(work: UnitOfWork, namespace: str, contracts: list[str]) -> list[Use]:
    """The versions that the namespace's pods run under, and the current ones of `contracts`."""
    records = {name: work.tx.get(Contract, f"{namespace}/{name}") for name in contracts}
    current = {(name, record.version) for name, record in records.items() if record and record.version}
    running = {(name, id) for name, id, _ in work.tx.count_by(Pod, "contract, version", namespace=namespace)}
    return [Use(name, work.version(id).spec, (name, id) in running) for name, id in current | running]

"""Whether a pod that a child has finished with goes to a sibling, or makes room for somebody else."""

from dataclasses import dataclass

from procfab.model.contract import ContractSpec
from procfab.model.records import Pod, Process, Role

BRIEF = 1.0  # a child that has a reused pod for less shows only its end in Kubernetes
SPARE_FOR = 5.0  # while it waits for a sibling that is not spawned yet


@dataclass(frozen=True)
class Contention:
    has_sibling: bool = False  # in the contract's queue
    own_pods: int = 1  # those that the siblings hold, this one included
    rival_pods: int | None = None  # if the first in the queue is no sibling: those that its own siblings hold
    has_problem: bool = False  # a pod of the namespace cannot be created or started, perhaps for want of room
    is_making_room: bool = False  # another pod of the contract is on its way out


def may_share(child: Process, spec: ContractSpec, parent_spec: ContractSpec) -> bool:
    """An approval is for one input, so it is for one pod."""
    grants = [each for each in parent_spec.capabilities.delegates if each.contract == child.contract]
    return spec.worker.reuse == "Siblings" and child.role is Role.CHILD and not any(each.approve for each in grants)


def may_pass(pod: Pod) -> bool:
    """Its process may share it, and no code of that process's is at work in it."""
    return pod.parent_request is not None and pod.reusable and pod.bound and pod.idle_since is not None


def passes(contention: Contention, *, has_succeeded: bool) -> bool:
    """Siblings go ahead in the queue. But they give up one pod at a time while others have none, or much fewer."""
    rival = contention.rival_pods
    is_owed = contention.has_problem or (rival is not None and (rival == 0 or rival + 1 < contention.own_pods))
    if is_owed and not contention.is_making_room:
        return False
    return contention.has_sibling or (has_succeeded and rival is None)

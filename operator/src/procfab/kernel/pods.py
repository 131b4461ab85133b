"""A pod's record, from its planning to its removal, and the line for a contract's pods."""

from procfab.kernel.cues import Cue, Topic
from procfab.kernel.work import Work
from procfab.model.reasons import Cause, Phase
from procfab.model.records import Contract, Event, Pod, Process
from procfab.rules import pools
from procfab.store.transaction import SET, above

MAX_STAY = 10.0


def fresh_name(work: Work, contract: str) -> str:
    """Never used before: a ServiceAccount with an old name would inherit the old one's bindings."""
    return f"{contract.replace('.', '-')[:52].rstrip('-')}-{work.new_id()[-10:]}"


def add(work: Work, namespace: str, contract: str, version: str) -> Pod:
    name = fresh_name(work, contract)
    return work.tx.add(
        Pod(id=f"{namespace}/{name}", namespace=namespace, name=name, contract=contract, version=version)
    )


def warm_pod(work: Work, version: str | None) -> Pod | None:
    """One that is still starting is ahead of one that is yet to be created, unless it is in trouble."""
    if version is None or not work.version(version).spec.worker.warm:
        return None
    found = work.tx.find(Pod, process=None, version=version, fenced_at=None, uid=SET, problem=None, order="created_at")
    return min(found, key=lambda pod: pod.seen_at is None, default=None)


def plan(work: Work, process: Process, version: str) -> None:
    """Claims a pod. Cold start, warm start and wake-up differ only in whether it exists yet."""
    pod = warm_pod(work, version)
    if pod and (contract := work.tx.get(Contract, process.contract_id)):
        contract.warm_failures, contract.warm_problem = 0, None
        if (contract.refill_at or 0) <= work.now:
            contract.refill_at = work.now + pools.REFILL_DELAY
    pod = pod or add(work, process.namespace, process.contract, version)
    pod.claimed_at = work.now
    pod.process, pod.was_warm, pod.wanted_at = process.id, pod.seen_at is not None, process.in_line_since or work.now
    leave_line(work, process)


def touch_holder(work: Work, pod: Pod) -> Process | None:
    return work.touch(work.process(pod.process)) if pod.process else None


def write_off(work: Work, pod: Pod, cause: Cause) -> None:
    """A warm pod has come to nothing. The next is started later each time, as it may well go the same way."""
    if pod.fenced_at is None and (contract := work.tx.get(Contract, f"{pod.namespace}/{pod.contract}")):
        contract.warm_failures += 1
        contract.warm_problem = Cause(cause.reason, cause.message)
        contract.refill_at = work.now + pools.backoff(contract.warm_failures)
    fence(work, pod)


def fence(work: Work, pod: Pod | None) -> None:
    """From this commit on, the kernel refuses the pod. Its turn, if it has one, resumes on the next."""
    if pod is None or pod.fenced_at is not None:
        return
    pod.fenced_at = work.now
    process = touch_holder(work, pod)
    if process and (turn := work.tx.get(Event, process.turn)) and turn.pod == pod.id:
        turn.pod = None


def stay(work: Work, pod: Pod) -> float:
    """How much longer the pod of a process that has succeeded should be left alone, so that starts come first.

    Stopping a pod takes CPU from those that are starting on its node. But it never stays in the way of another.
    """
    process = work.tx.get(Process, pod.process)
    if pod.fenced_at is None or process is None or process.phase is not Phase.SUCCEEDED or process.deleted:
        return 0
    kin = {"namespace": pod.namespace, "contract": pod.contract}
    is_wanted = (
        work.tx.exists(Pod, **kin, process=SET, seen_at=None, fenced_at=None, problem=None)
        and not work.tx.exists(Process, **kin, in_line_since=SET)
        and not work.tx.exists(Pod, namespace=pod.namespace, fenced_at=None, problem=SET)
    )
    return max(pod.fenced_at + MAX_STAY - work.now, 0) if is_wanted else 0


def forget(work: Work, id: str) -> None:
    """The fenced pod has left the cluster, and its place is free."""
    if pod := work.tx.get(Pod, id):
        work.tx.remove(pod)
        _call_next(work, pod.namespace, pod.contract)
        touch_holder(work, pod)


def join_line(work: Work, process: Process) -> None:
    if not work.tx.exists(Process, namespace=process.namespace, contract=process.contract, in_line_since=SET):
        _end_stays(work, process.namespace)
    process.in_line_since = work.now
    resting = _resting(work, process.namespace)
    fence(work, next((pod for pod in resting if pod.contract == process.contract), None))


def leave_line(work: Work, process: Process) -> None:
    if process.in_line_since is not None:
        process.in_line_since = None
        _call_next(work, process.namespace, process.contract)


def record_creation(work: Work, id: str, uid: str) -> None:
    pod = work.tx.load(Pod, id)
    if pod.refused:
        _call_next(work, pod.namespace, pod.contract)
    pod.uid, pod.created_at, pod.refused, pod.problem = uid, work.now, False, None
    touch_holder(work, pod)


def record_rights(work: Work, id: str) -> None:
    pod = work.tx.load(Pod, id)
    pod.bound, pod.problem = True, None
    touch_holder(work, pod)


def record_problem(work: Work, id: str, problem: Cause) -> None:
    pod = work.tx.load(Pod, id)
    if pod.seen_at is None or (pod.process and not pod.bound):
        pod.problem = problem
        touch_holder(work, pod)


def record_refusal(work: Work, id: str, problem: Cause, *, by_quota: bool) -> None:
    """One refused pod for each contract keeps trying, and the rest stand in line behind it.

    So a contract with a thousand waiting processes gets no more tries at a freed place than a contract with one.
    """
    pod = work.tx.load(Pod, id)
    if pod.fenced_at is not None:
        return
    process = touch_holder(work, pod)
    if process is None:
        write_off(work, pod, problem)
        return
    if not pod.refused:
        if work.tx.exists(
            Pod, namespace=pod.namespace, contract=pod.contract, refused=True, version=pod.version, fenced_at=None
        ):
            fence(work, pod)
            return
        work.warn(process, problem)
        _end_stays(work, pod.namespace)
    pod.refused, pod.problem = True, problem
    if by_quota and not work.tx.exists(Pod, namespace=pod.namespace, uid=SET, fenced_at=SET):
        fence(work, next(iter(_resting(work, pod.namespace)), None))


def _end_stays(work: Work, namespace: str) -> None:
    """Has the reconciler look again, since `stay` now gives another answer."""
    for pod in work.tx.find(Pod, namespace=namespace, fenced_at=above(work.now - MAX_STAY), process=SET):
        work.cues.append(Cue(Topic.PROCESS, f"{namespace}/{work.process(pod.process).name}"))


def _resting(work: Work, namespace: str) -> list[Pod]:
    """Warm pods, then idle and parked ones, the longest unused first."""
    warm = work.tx.find(Pod, process=None, namespace=namespace, fenced_at=None, order="name")
    used = work.tx.find(Pod, namespace=namespace, process=SET, fenced_at=None, idle_since=SET, order="idle_since")
    return warm + [pod for pod in used if work.process(pod.process).phase in (Phase.IDLE, Phase.HIBERNATING)]


def _call_next(work: Work, namespace: str, contract: str) -> None:
    first = work.tx.first(
        Process, namespace=namespace, contract=contract, in_line_since=SET, order="in_line_since, position"
    )
    if first:
        work.touch(first)

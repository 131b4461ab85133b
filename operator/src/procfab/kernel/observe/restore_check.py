"""Work that the objects know of and the store does not, because it was lost or restored from an older backup.

Running it again might pay for it twice, so it is given up. So is its whole tree: a parent that heard only of a failed
child would try again, against a budget that has forgotten what was spent.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.lifecycle import endings
from procfab.kernel.observe.scans import Scan, rows
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.names import RESTORE_LABEL
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Process, Request

STATE_LOST = Cause(
    Reason.STATE_LOST,
    "the operator's store was lost, or restored from an older backup, so it is not known how far this got; "
    "create it again if it should run",
)
RESTORED = Cause(
    Reason.STATE_LOST,
    "it was restored from a backup of the cluster without its status, so it may have run already; "
    f"if it should run, create it again without the label {RESTORE_LABEL}",
)
_PROCESSES = Scan("id, namespace, uid, revision, finished_at, frozen, deleted, parent", "processes")
_MESSAGES = Scan("id, process, finished_at", "requests", key=("message", "id"), where="message IS NOT NULL")


@dataclass(frozen=True, slots=True)
class StatusRevision:
    """How far an AgentProcess's status says that it had got."""

    revision: int | None = None  # if any store has written one
    is_foreign: bool = False  # another store wrote it
    is_final: bool = False


@dataclass(frozen=True, slots=True)
class StoredRevision:
    """How far the store says that it has got."""

    namespace: str
    uid: str | None
    revision: int
    has_ended: bool
    frozen: bool

    def is_behind(self, status: StatusRevision) -> bool:
        """A status is written only after its commit, so an intact store is never behind a status read earlier."""
        if self.frozen:
            return False
        if status.is_foreign:
            return status.is_final or not self.has_ended
        return (status.revision or 0) > self.revision or (status.is_final and not self.has_ended)


def stored_revision(process: Process) -> StoredRevision:
    return StoredRevision(process.namespace, process.uid, process.revision, process.phase.final, process.frozen)


async def stored_processes(kernel: Kernel) -> tuple[dict[str, StoredRevision], set[str]]:
    """The revision of every process that has not been deleted, by id; and the ids of all children, deleted or not."""
    revisions, children = {}, set()
    async for id, namespace, uid, revision, finished_at, frozen, deleted, parent in rows(kernel, _PROCESSES):
        if not deleted:
            revisions[id] = StoredRevision(namespace, uid, revision, finished_at is not None, bool(frozen))
        if parent is not None:
            children.add(id)
    return revisions, children


async def open_messages(kernel: Kernel) -> dict[str, str]:
    """The process of each AgentMessage that has not ended, by the message's UID."""
    return {id: process async for id, process, finished_at in rows(kernel, _MESSAGES) if finished_at is None}


def give_up(work: UnitOfWork, id: str, statuses: Mapping[str, StatusRevision]) -> None:
    """Ends the process, those that wait for it, and all below them. `statuses` are by id; a final status stands."""
    if (top := work.tx.get(Process, id)) is None:
        return
    lineage = [top]
    while (waiting := work.tx.get(Request, top.parent_request)) and waiting.finished_at is None:
        lineage.append(top := work.process(top.parent))
    tree = [top]
    for parent in tree:
        tree += work.tx.find(Process, parent=parent.id, finished_at=None, order="position")
    for process in [*reversed(tree), *lineage]:  # children first, or they would say ParentEnded
        _end(work, process, statuses.get(process.id, StatusRevision()))


def _end(work: UnitOfWork, process: Process, status: StatusRevision) -> None:
    process.frozen = process.frozen or status.is_final
    process.revision = max(process.revision, status.revision or 0)
    endings.end_process(work, process, STATE_LOST)
    if process.frozen:
        work.kubernetes_events[:] = [event for event in work.kubernetes_events if event.process is not process]

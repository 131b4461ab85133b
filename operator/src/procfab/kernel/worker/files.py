"""The files that a pod's turn makes and reads."""

from procfab.kernel.commands import files as rows
from procfab.kernel.commands.files import NewFile
from procfab.kernel.ledger import files as holds
from procfab.kernel.pods.identity import Denied, PodIdentity, TurnOver, current_turn
from procfab.kernel.query import files
from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.records import File, MailboxEvent
from procfab.model.values import printable


def begin(pod_identity: PodIdentity, work: UnitOfWork, new: NewFile, capacity: int | None) -> File:
    _turn(work, pod_identity)
    return rows.begin(work, new, capacity)


def finish(pod_identity: PodIdentity, work: UnitOfWork, new: NewFile, sha256: str) -> File:
    request = work.request(_turn(work, pod_identity).request)
    file = rows.finish(work, new, sha256)
    file.kept_until = 0
    holds.hold(work, request, [file.id])
    return file


@only_reads
def readable(work: UnitOfWork, pod_identity: PodIdentity, id: str) -> File:
    process = work.process(_turn(work, pod_identity).process)
    if file := files.readable(work, process.id, id):
        return file
    raise Denied(
        f'process "{process.name}" cannot read {printable(id, 80)}: it did not make that file, and nobody who could'
        " read it has passed it on. A reference in an object that kubectl wrote is plain JSON; use `procfab run`"
    )


def _turn(work: UnitOfWork, pod_identity: PodIdentity) -> MailboxEvent:
    if turn := current_turn(work, pod_identity):
        return turn
    raise TurnOver("files are made and read only during a turn")

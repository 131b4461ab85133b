"""A file's row, from before its first byte is written until after its last is deleted."""

from dataclasses import dataclass, replace

from procfab.blobs.base import MORE_ROOM
from procfab.kernel.ledger import quotas
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import File, FileUsage
from procfab.model.refusals import KeyReused, NoRoom, Refused, Unavailable
from procfab.rules.quotas import quantity
from procfab.store import files, locks

LEASE = 300.0  # of an upload. If its replica dies, what it had written goes after this
UNUSED_FOR = 3600.0


@dataclass(frozen=True)
class NewFile:
    id: str
    namespace: str
    name: str
    size: int
    uploader: str | None = None
    sha256: str | None = None  # that its sender expects


def begin(work: UnitOfWork, new: NewFile, capacity: int | None) -> File:
    """Sets its room aside. If the file that it returns has a checksum, an earlier try has stored it."""
    if earlier := _locked(work, new.namespace, new.id):
        if earlier.sha256 is None:
            raise Unavailable("an upload with this Idempotency-Key is under way, or is being cleared away; try again")
        if (earlier.name, earlier.size, earlier.sha256) != (new.name, new.size, new.sha256 or earlier.sha256):
            raise KeyReused("this Idempotency-Key came with another file; use a new key")
        earlier.kept_until = work.now + UNUSED_FOR
        return earlier
    if refusal := quotas.refuses_file(work, new.namespace, new.size):
        raise Refused(refusal.reason, refusal.message)
    if capacity is not None and files.total_size(work.tx) + new.size > capacity:
        room = f"the {quantity(capacity)} that files may take on the operator's volume"
        raise NoRoom(f"{new.size:,} more bytes do not fit in {room}; delete processes that have ended, or {MORE_ROOM}")
    usage = work.tx.get(FileUsage, new.namespace) or work.tx.add(FileUsage(id=new.namespace))
    usage.size += new.size
    return work.tx.add(File(**vars(replace(new, sha256=None)), created_at=work.now, kept_until=work.now + LEASE))


def renew(work: UnitOfWork, new: NewFile) -> File:
    file = _locked(work, new.namespace, new.id)
    if file is None or file.kept_until <= work.now:
        raise Unavailable("the upload stood still for too long; send it again")
    file.kept_until = work.now + LEASE
    return file


def finish(work: UnitOfWork, new: NewFile, sha256: str) -> File:
    file = renew(work, new)
    file.sha256, file.kept_until = sha256, work.now + UNUSED_FOR
    return file


def give_up(work: UnitOfWork, namespace: str, id: str) -> bool:
    """Makes it unreadable, if nothing keeps it. Returns whether its bytes may now be deleted."""
    file = _locked(work, namespace, id)
    if file is None or file.kept_until > work.now or files.held_by(work.tx, None, [id]):
        return False
    file.sha256 = None
    return True


def is_unfinished(work: UnitOfWork, new: NewFile) -> bool:
    """Whether the bytes of an upload that has failed may be deleted. Its last commit may have got through.

    It keeps its lease meanwhile. Or the sweep could delete it too, and take a repeat's bytes for it.
    """
    file = _locked(work, new.namespace, new.id)
    return file is None or file.sha256 is None


def leave_to_sweep(work: UnitOfWork, new: NewFile) -> None:
    if (file := _locked(work, new.namespace, new.id)) and file.sha256 is None:
        file.kept_until = 0


def forget(work: UnitOfWork, namespace: str, id: str) -> None:
    """Its bytes are gone."""
    if (file := _locked(work, namespace, id)) and file.sha256 is None:
        usage = work.tx.load(FileUsage, namespace)
        usage.size -= file.size
        work.tx.remove(file)


def _locked(work: UnitOfWork, namespace: str, id: str) -> File | None:
    work.tx.need(locks.files(namespace))
    return work.tx.get(File, id)

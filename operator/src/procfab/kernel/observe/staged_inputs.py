"""The input of a run started over HTTP. It goes by way of the store, as Kubernetes would refuse it or alter it."""

from dataclasses import replace

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import Origin, StagedInput
from procfab.model.values import printable
from procfab.store.filters import at_most

_KEPT_FOR = 7 * 86400  # only one whose object may or may not have been created waits for more than a moment


def put(work: UnitOfWork, namespace: str, name: str, origin: Origin, input: bytes) -> str:
    """Returns the id that the process's object must carry."""
    whence = vars(replace(origin, sender=printable(origin.sender)))
    staged = StagedInput(id=work.new_id(), addressee=f"{namespace}/{name}", body=input, created_at=work.now, **whence)
    return work.tx.add(staged).id


def collect(work: UnitOfWork, namespace: str, name: str, id: str | None) -> tuple[Origin, bytes] | None:
    staged = work.tx.get(StagedInput, id)
    if staged is None or staged.addressee != f"{namespace}/{name}":
        return None
    body = work.tx.read(staged, "body")
    assert body
    work.tx.remove(staged)
    return Origin(staged.sender, staged.retry_of, staged.traceparent, staged.files), body


def drop_unclaimed(work: UnitOfWork) -> None:
    if work.tx.exists(StagedInput, created_at=(long_ago := at_most(work.now - _KEPT_FOR))):  # it locks the store
        work.tx.remove_all(StagedInput, created_at=long_ago)

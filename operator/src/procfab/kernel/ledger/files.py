"""Which processes may read a file. A reference gives that right only if whoever passes it on has it."""

from collections.abc import Sequence

from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model import files as references
from procfab.model.fields import Json
from procfab.model.records import File, FileHold, Process, Request
from procfab.model.values import encode
from procfab.store import files, locks
from procfab.store.filters import SET, in_chunks, one_of


def value_of(process: Process, value: Json, what: str) -> bytes:
    """The JSON to store for a value that its worker sends."""
    data = encode(value, what)
    if process.has_files:
        references.require_few(data, what)
    return data


def pass_on(work: UnitOfWork, giver: Process, data: bytes, to: Request) -> None:
    """`giver` may be the request's own process, whose file then lasts as long as this request too."""
    if giver.has_files:
        hold(work, to, files.held_by(work.tx, giver.id, references.named_in(data)))


def pass_on_saved(work: UnitOfWork, giver: Request, slot: str, to: Request) -> None:
    """The files in a request's `input` or `result`."""
    if (process := work.process(giver.process)).has_files:
        pass_on(work, process, work.read(giver.id, slot), to)


def take_from_caller(work: UnitOfWork, ids: Sequence[str], to: Request) -> None:
    """An upload that has been used is no longer kept for its own sake."""
    namespace = work.process(to.process).namespace
    for some in in_chunks(ids):
        work.tx.need(locks.files(namespace))
        found = work.tx.find(File, id=one_of(some), namespace=namespace, sha256=SET)
        hold(work, to, [file.id for file in found])
        for file in found:
            file.kept_until = 0


def hold(work: UnitOfWork, request: Request, ids: Sequence[str]) -> None:
    if ids:
        work.process(request.process).has_files = True
        files.hold(work.tx, request.process, request.id, ids)


def hold_for_state(work: UnitOfWork, process: Process, state: bytes) -> None:
    if process.has_files:
        named = files.held_by(work.tx, process.id, references.named_in(state))
        work.tx.remove_all(FileHold, owner=process.id)
        files.hold(work.tx, process.id, process.id, named)

"""A request's streamed output: an append-only list of chunks, so that a reader can resume anywhere.

A chunk without text is a reset: all before it is void. It comes when a turn is replayed, or an attempt starts over.
"""

from procfab.kernel.txn.notifications import Notification, Topic, output_of
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.records import MailboxEvent, OutputChunk, Request
from procfab.model.values import MAX_VALUE_BYTES, dump
from procfab.store.filters import Compare


def append(work: UnitOfWork, turn: MailboxEvent, offset: int, text: str) -> None:
    """`offset` is how many characters the turn emitted before, so a call that is repeated adds nothing."""
    request = work.request(turn.request)
    fresh = text[max(turn.emitted - offset, 0) :]
    turn.emitted += len(fresh)
    if kept := fresh[: MAX_VALUE_BYTES - request.emitted].encode(errors="replace").decode():
        request.emitted += len(kept)
        _add(work, request, turn.id, dump(kept))


def take_back(work: UnitOfWork, request: Request, turn: MailboxEvent | None = None) -> None:
    """Voids what one turn emitted, or all of it."""
    if not (turn.emitted if turn else request.emitted):
        return
    kept = ""
    if turn:
        of_others = Compare("IS NOT NULL AND coalesce(turn, '') <> ?", (turn.id,))
        chunks = work.tx.find(OutputChunk, request=request.id, void=False, text=of_others, order="position")
        kept = "".join(chunk.value or "" for chunk in chunks)
    work.tx.remove_all(OutputChunk, request=request.id)  # or each reset would add a copy of what is kept
    _add(work, request, None, None)
    if kept:
        _add(work, request, None, dump(kept))
    request.emitted = len(kept)
    if turn:
        turn.emitted = 0


def _add(work: UnitOfWork, request: Request, turn: str | None, text: str | None) -> None:
    position = work.process(request.process).next_position()
    work.notifications.append(Notification(Topic.SUBJECT, output_of(request.id)))
    work.tx.add(
        OutputChunk(
            id=work.new_id(), process=request.process, request=request.id, position=position, turn=turn, text=text
        )
    )

"""A request's streamed output: an append-only list of pieces, so that a reader can resume anywhere.

A piece without text is a reset: all before it is void. It comes when a turn is replayed, or an attempt starts over.
"""

from procfab.kernel.work import Work
from procfab.model.records import Event, Piece, Request
from procfab.model.values import MAX_VALUE_BYTES, dump


def append(work: Work, turn: Event, offset: int, text: str) -> None:
    """`offset` is how many characters the turn emitted before, so a call that is repeated adds nothing."""
    request = work.request(turn.request)
    fresh = text[max(turn.emitted - offset, 0) :]
    turn.emitted += len(fresh)
    if kept := fresh[: MAX_VALUE_BYTES - request.emitted].encode(errors="replace").decode():
        request.emitted += len(kept)
        _add(work, request, turn.id, dump(kept))


def take_back(work: Work, request: Request, turn: Event | None = None) -> None:
    """Voids what one turn emitted, or all of it."""
    if not (turn.emitted if turn else request.emitted):
        return
    pieces = work.tx.find(Piece, request=request.id, void=False, order="position")
    kept = "".join(piece.value or "" for piece in pieces if turn and piece.turn != turn.id)
    work.tx.remove_all(Piece, request=request.id)  # or each reset would add a copy of what is kept
    _add(work, request, None, None)
    if kept:
        _add(work, request, None, dump(kept))
    request.emitted = len(kept)
    if turn:
        turn.emitted = 0


def _add(work: Work, request: Request, turn: str | None, text: str | None) -> None:
    position = work.process(request.process).next_position()
    work.tx.add(
        Piece(id=work.new_id(), process=request.process, request=request.id, position=position, turn=turn, text=text)
    )

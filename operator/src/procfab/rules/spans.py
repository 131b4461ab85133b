"""Where a request's time goes. A span has a kind and a start, and lasts until the next one starts."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

from procfab.model.reasons import Reason
from procfab.model.records import Call, MailboxEvent, Process, Request, Stage

MAX_SPANS = 64


class SpanKind(StrEnum):
    """Of several that hold at once, a process shows the first."""

    MODEL = "model"
    TOOL = "tool"
    WORKING = "working"
    STARTING = "starting"
    PERSON = "person"
    CHILDREN = "children"
    WAITING = "waiting"
    QUEUED = "queued"
    IDLE = "idle"


Span = tuple[SpanKind, float]

_AWAITING = {"gather": SpanKind.CHILDREN, "ask": SpanKind.CHILDREN, "tool": SpanKind.TOOL, "sleep": SpanKind.WAITING}
_OF_A_TURN: dict[str, SpanKind] = {
    Reason.WORKING: SpanKind.WORKING,
    Reason.QUEUED: SpanKind.QUEUED,
    Reason.POD_REFUSED: SpanKind.QUEUED,
    Reason.BACKING_OFF: SpanKind.WAITING,
    Reason.AWAITING_DECISION: SpanKind.WAITING,  # that of another request
    Reason.CONTRACT_NOT_FOUND: SpanKind.WAITING,
    Reason.CONTRACT_NOT_READY: SpanKind.WAITING,
    Reason.INVALID_SPEC: SpanKind.WAITING,
}


def kind_of(
    process: Process, request: Request, turn: MailboxEvent | None, awaited: str, calls: Collection[Call]
) -> SpanKind:
    """`turn` is the request's own, and `awaited` the kind of effect that it is parked on. The process is at rest."""
    if request.held:
        return SpanKind.WAITING if process.spec.suspend else SpanKind.PERSON
    if awaited_calls := [call for call in calls if not call.in_background]:
        return SpanKind.MODEL if any(call.tool is None for call in awaited_calls) else SpanKind.TOOL
    if request.stage is not Stage.WORK:
        return SpanKind.PERSON if request.stage is Stage.PERSON else SpanKind.CHILDREN
    if turn and turn.parked:
        return _AWAITING.get(awaited, SpanKind.WAITING)
    if turn:
        return _OF_A_TURN.get(process.cause.reason, SpanKind.STARTING)
    if request.started_at is None:
        return SpanKind.QUEUED
    return SpanKind.CHILDREN if process.children_active else SpanKind.WAITING


def moment(time: float) -> float:
    return round(time, 3)


def until(spans: Sequence[Span], time: float) -> list[Span]:
    """Without those that would last no time. A replica's clock may be behind that of the one before."""
    return [span for span in spans if span[1] < moment(time)]


def extended(spans: Sequence[Span], kind: SpanKind, time: float) -> list[Span]:
    start = max(moment(time), spans[-1][1]) if spans else moment(time)
    earlier = until(spans, start)
    return earlier if earlier and earlier[-1][0] is kind else compacted([*earlier, (kind, start)])


def compacted(spans: Sequence[Span], most: int = MAX_SPANS) -> list[Span]:
    """While there are too many, the shortest gives its time to a neighbour. The last, which is open, stays."""
    kept = list(spans)
    while len(kept) > most:
        shortest = min(range(len(kept) - 1), key=lambda at: kept[at + 1][1] - kept[at][1])
        if shortest == 0:
            kept[:2] = [(kept[1][0], kept[0][1])]
        elif kept[shortest - 1][0] is kept[shortest + 1][0]:
            del kept[shortest : shortest + 2]
        else:
            del kept[shortest]
    return kept


def overlaid(requests: Iterable[tuple[Sequence[Span], float | None]], between: SpanKind) -> list[Span]:
    """The spans of a process, from those of its requests, each with its end. They may overlap."""
    edges: list[tuple[float, SpanKind, int]] = []
    for spans, end in requests:
        ends = [*(start for _, start in spans[1:]), None if end is None else moment(end)]
        edges += [(start, kind, 1) for kind, start in spans]
        edges += [(time, kind, -1) for (kind, _), time in zip(spans, ends, strict=False) if time is not None]
    holding: Counter[SpanKind] = Counter()
    shown: dict[float, SpanKind] = {}
    for time, kind, change in sorted(edges):
        holding[kind] += change
        shown[time] = next((each for each in SpanKind if holding[each] > 0), between)
    found: list[Span] = []
    for time, kind in shown.items():
        if not found or found[-1][0] is not kind:
            found.append((kind, time))
    return found

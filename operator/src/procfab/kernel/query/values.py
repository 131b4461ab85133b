"""Requests with their inputs and results, for a list."""

from dataclasses import dataclass

from procfab.kernel.query import reports, transcripts
from procfab.kernel.query.reports import RequestReport
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.documents import Document
from procfab.model.reasons import Phase
from procfab.model.records import Request
from procfab.model.values import printable
from procfab.store import payloads

MAX_LISTED_BYTES = 64 * 2**10


@dataclass(frozen=True)
class Valued:
    report: RequestReport
    input_bytes: int | None
    values: dict[str, Document]  # `input` and `result`, as far as they are shown


def is_sent_by(request: Request, user: str) -> bool:
    """A request that another pays for has a process's name as its sender."""
    return request.parent is None and request.sender == printable(user)


def of_requests(work: UnitOfWork, ids: list[str], user: str, *, may_read_transcript: bool) -> list[Valued]:
    """Those that are still there, in the order given. They are of one process."""
    found = reports.by_ids(work, Request, ids)
    for slot in ("input", "result"):
        payloads.peek_all(work.tx, ids, slot)
    by_version = {request.version: request for request in found} if may_read_transcript else {}
    recorded = {version for version, request in by_version.items() if transcripts.masks_of(work, request) is not None}

    def valued(request: Request) -> Valued:
        report = reports.report_of(work, request, with_result=False)
        is_shown = {
            "input": is_sent_by(request, user) or request.version in recorded,
            "result": report.phase is Phase.SUCCEEDED,
        }
        sizes = {slot: stored.size for slot in is_shown if (stored := payloads.peek(work.tx, request.id, slot))}
        slots = [slot for slot, size in sizes.items() if is_shown[slot] and size <= MAX_LISTED_BYTES]
        return Valued(report, sizes.get("input"), {slot: work.refer(request.id, slot) for slot in slots})

    return [valued(request) for request in found]

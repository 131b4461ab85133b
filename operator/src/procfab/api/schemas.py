"""What the API answers with."""

from typing import Any, Literal

from procfab.kernel.query.reports import ProcessReport, RequestReport
from procfab.model import records
from procfab.model.documents import Document
from procfab.model.fields import Model, Timestamp
from procfab.model.process import ProcessType
from procfab.model.reasons import Phase
from procfab.model.status import Children, LastRequest, Limits, Usage
from procfab.rules.conditions import timestamp


class Error(Model):
    reason: str
    """Why, in one stable CamelCase word."""
    message: str
    """The cause, and the remedy where there is one."""


class Installation(Model):
    version: str
    store: Literal["SQLite", "PostgreSQL"]
    volume_bytes: int | None = None
    """The size of the volume of a SQLite store."""
    free_bytes: int | None = None
    """What is free of it."""
    network_policies: bool
    """Whether the operator makes NetworkPolicies for workers."""


class Request(Model):
    id: str
    process: str
    kind: str
    """`own` for a process's input; otherwise `message`, `ask`, `tick` or `alarm`."""
    sender: str | None = None
    """The user or the process that sent it."""
    retry_of: str | None = None
    """The id of the request that it retries, which for a run is another process's."""
    retried_by: str | None = None
    phase: Phase
    """Pending, Running, Succeeded, Failed or Terminated."""
    reason: str
    message: str
    log_tail: str | None = None
    """The end of the worker's log, if it failed."""
    attempts: int
    usage: Usage
    created_at: Timestamp
    finished_at: Timestamp | None = None
    input_bytes: int | None = None
    input: Any = None
    """Only in a list with `values`, up to 64 KiB: for its sender, and for whoever could read it in the transcript."""
    result_bytes: int | None = None
    result: Any = None
    """The whole answer, once it has succeeded. A list has it only with `values`, up to 64 KiB."""


class Process(Model):
    name: str
    namespace: str
    contract: str
    type: ProcessType
    parent: str | None = None
    phase: Phase
    reason: str
    message: str
    pod: str | None = None
    progress: str | None = None
    log_tail: str | None = None
    attempts: int
    usage: Usage
    limits: Limits | None = None
    children: Children
    last_request: LastRequest | None = None
    result_bytes: int | None = None
    created_at: Timestamp
    finished_at: Timestamp | None = None


class Run(Model):
    process: Process
    request: Request | None = None
    """The request that the input opened. A Scoped process or a Specialist that was given no input has none."""


class Entry(Model):
    position: int
    time: Timestamp
    kind: str
    detail: str
    request: str | None = None
    error: str | None = None


class Line(Model):
    pod: str
    time: Timestamp
    text: str


class Page(Model):
    next: str | None = None
    """Give this as `after` for the next page. The last page has none."""


class ProcessList(Page):
    items: list[Process]


class RequestList(Page):
    items: list[Request]


class Journal(Page):
    items: list[Entry]


class Tree(Model):
    items: list[Process]
    """The process first. Each other comes after its parent."""
    truncated: bool
    """Whether descendants were left out."""


class Log(Model):
    items: list[Line]
    next: str
    """Give this as `after` for the lines that follow."""
    ended: bool
    """Whether the process has ended and its pods are gone, so that no line will follow."""


def process(report: ProcessReport) -> Process:
    record = report.process
    shown = {name: value for name, value in report.status if name in Process.model_fields}
    return Process(
        name=record.name,
        namespace=record.namespace,
        contract=record.contract,
        type=record.spec.type,
        parent=report.parent,
        created_at=timestamp(record.created_at),
        **shown,
    )


def request(report: RequestReport) -> Request:
    """Without its result. See `whole_request`."""
    record = report.request
    return Request(
        id=record.id,
        process=report.process,
        kind=record.role,
        sender=record.sender,
        retry_of=record.retry_of,
        retried_by=record.retried_by,
        phase=report.phase,
        reason=report.cause.reason,
        message=report.cause.message,
        log_tail=report.cause.log_tail,
        attempts=record.attempts,
        usage=record.usage,
        created_at=timestamp(record.created_at),
        finished_at=None if record.finished_at is None else timestamp(record.finished_at),
        result_bytes=record.result_bytes if report.phase is Phase.SUCCEEDED else None,
    )


def whole_request(report: RequestReport) -> Document:
    """The result goes in as the store has it: it may be megabytes, and may be null."""
    head = request(report).model_dump_json(exclude_none=True).encode()
    return [head[:-1], b',"result":', *report.result, b"}"] if report.result else [head]


def entry(record: records.Entry) -> Entry:
    return Entry(
        position=record.position,
        time=timestamp(record.created_at),
        kind=record.kind,
        detail=record.detail,
        request=record.request,
        error=record.error,
    )

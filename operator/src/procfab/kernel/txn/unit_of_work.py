"""One transaction of the kernel, with the time and the settings that it runs under."""

import json
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from procfab.kernel.txn.domain_events import DomainEvent
from procfab.kernel.txn.notifications import Notification
from procfab.kernel.txn.validations import Validations
from procfab.model.contract import ContractSpec, Version
from procfab.model.fields import Json
from procfab.model.reasons import Cause
from procfab.model.records import Entry, Payload, Pod, Process, Record, Request
from procfab.model.settings import Settings
from procfab.model.values import printable
from procfab.rules.validations import Findings, Item, Validation
from procfab.store.transaction import Transaction
from procfab.validator.lanes import ValidationJob

_CACHED_VERSIONS = 512


@dataclass(frozen=True)
class KubernetesEvent:
    """Something that a person watching the process should hear of."""

    process: Process
    reason: str
    message: str
    warning: bool


@dataclass
class UnitOfWork:
    tx: Transaction
    now: float
    settings: Settings
    listening_since: float
    runner: str  # names this run of the operator
    new_id: Callable[[], str]
    versions: OrderedDict[str, Version]  # shared between transactions: a version never changes
    validations: Validations
    touched: dict[str, Process] = field(default_factory=dict)
    kubernetes_events: list[KubernetesEvent] = field(default_factory=list)
    domain_events: list[DomainEvent] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)  # beyond those that follow from what changed

    def touch(self, process: Process) -> Process:
        self.touched[process.id] = process
        return process

    def process(self, id: str | None) -> Process:
        return self.tx.load(Process, id)

    def request(self, id: str | None) -> Request:
        return self.tx.load(Request, id)

    def lineage(self, request: Request | None) -> Iterator[Request]:
        """The request, then each that pays for it."""
        while request:
            yield request
            request = self.tx.get(Request, request.parent)

    def root_of(self, request: Request) -> str:
        """Unlike `request.root`, this leads on from a specialist to the request that asked it."""
        *_, top = self.lineage(request)
        return top.parent or top.id

    def live_pod(self, process: Process) -> Pod | None:
        return self.tx.first(Pod, process=process.id, fenced_at=None)

    def version(self, id: str | None) -> Version:
        assert id is not None
        if id not in self.versions:
            self.versions[id] = Version.model_validate_json(self.tx.load(Payload, id).body)
            if len(self.versions) > _CACHED_VERSIONS:
                self.versions.popitem(last=False)
        self.versions.move_to_end(id)
        return self.versions[id]

    def spec(self, request: Request) -> ContractSpec:
        return self.version(request.version).spec

    def validate(self, request: Request, items: Iterable[Item], result: str = "null") -> Findings:
        """Tries the request's input, and an answer to it, against what its contract asks."""
        if not (asked := tuple(items)):
            return {}
        needs_input = any(item.kind != "result" for item in asked)
        validation = Validation(asked, (needs_input and self.text(request.id, "input")) or "null", result)
        process = self.process(request.process)
        return self.validations.findings(ValidationJob(process.namespace, process.contract, validation))

    def save(self, record: Record, slot: str, text: str) -> None:
        """Keeps JSON beside a record: a process's `state`, or a request's `input` or `result`."""
        if payload := self.tx.get(Payload, f"{record.id}/{slot}"):
            payload.body = text
        else:
            self.tx.add(Payload(id=f"{record.id}/{slot}", owner=record.id, body=text))

    def discard(self, record: Record) -> None:
        self.tx.remove_all(Payload, owner=record.id)

    def text(self, id: str | None, slot: str) -> str | None:
        payload = self.tx.get(Payload, f"{id}/{slot}")
        return payload.body if payload else None

    def value(self, id: str | None, slot: str) -> Json:
        return json.loads(self.text(id, slot) or "null")

    def note(self, process: Process, kind: str, detail: str, request: Request | None = None) -> Entry:
        """Adds a line to the process's journal."""
        return self.tx.add(
            Entry(
                id=self.new_id(),
                process=process.id,
                position=process.next_position(),
                created_at=self.now,
                kind=kind,
                detail=printable(detail),
                request=request.id if request else None,
            )
        )

    def warn(self, process: Process, cause: Cause, request: Request | None = None) -> None:
        """Reports a setback in the journal, and as a Kubernetes Event."""
        self.note(process, "warning", f"{cause.reason}: {cause.message}", request)
        self.kubernetes_events.append(KubernetesEvent(process, cause.reason, printable(cause.message), warning=True))

"""What belongs to a namespace, and outlasts its processes."""

from dataclasses import dataclass

from procfab.model.quota import Quota
from procfab.model.records.base import Record
from procfab.model.records.processes import DecisionKind


@dataclass(kw_only=True, eq=False)
class Namespace(Record):
    """Its id is its name."""

    table = "namespaces"
    uid: str | None = None
    ledger: str  # names its spend and verdicts: its name at first, and its UID once it has been created again
    quotas: tuple[Quota, ...] = ()
    stored: int = 0  # bytes in the store, files apart, as measured when they last changed by much


@dataclass(kw_only=True, eq=False)
class Spend(Record):
    """What one contract's calls to one model, begun on one day, have cost."""

    table = "spend"
    ledger: str
    day: str  # as 2026-01-31, in UTC
    contract: str
    model: str
    calls: int = 0
    input: int = 0  # the cached tokens included
    cached: int = 0
    output: int = 0
    picodollars: int = 0


@dataclass(kw_only=True, eq=False)
class Verdict(Record):
    """The audit record of a decision. It holds names and no references, since what it is about may be gone."""

    table = "verdicts"
    ledger: str
    decision: str
    process_name: str
    root_name: str
    contract: str
    kind: DecisionKind
    summary: str
    topic: str  # takes the place of the summary, which quotes the subject, when the subject is dropped
    created_at: float
    decided_at: float
    outcome: str
    decided_by: str | None
    reason: str | None
    words: str  # all of that in a sentence
    digest: str | None = None  # of the subject, once that is dropped

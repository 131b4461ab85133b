"""Contracts, and the pods that run them."""

from dataclasses import dataclass

from procfab.model.reasons import Cause
from procfab.model.records.base import Record


@dataclass(kw_only=True, eq=False)
class Contract(Record):
    """A TaskContract as last seen. Its id is `namespace/name`. It has a version or a problem, never both."""

    table = "contracts"
    version: str | None
    problem: Cause | None
    refill_at: float | None = None  # no warm pod is started before this
    warm_failures: int = 0
    warm_problem: Cause | None = None


@dataclass(kw_only=True, eq=False)
class Pod(Record):
    """A pod, from before it is created until it is gone. Its id is `namespace/name`."""

    table = "pods"
    namespace: str
    name: str
    contract: str
    version: str
    process: str | None = None  # none while it is warm or spare; it changes only with `reuses`
    claimed_at: float | None = None
    was_warm: bool = False
    uid: str | None = None
    wanted_at: float | None = None  # until its first turn
    refused: bool = False
    problem: Cause | None = None
    created_at: float | None = None
    bound: bool = False  # its rights are in place
    seen_at: float | None = None
    idle_since: float | None = None
    fenced_at: float | None = None
    parent_request: str | None = None  # whose children may follow each other in it
    reusable: bool = False  # its runtime has said that it can be cleaned for another process
    reuses: int = 0  # how often a process has left it to a sibling

    @property
    def tenure(self) -> str:
        """Names one process's time in the pod."""
        return self.tenure_after(self.reuses)

    def tenure_after(self, reuses: int) -> str:
        return f"{self.id}/{reuses}" if reuses else self.id

    @property
    def is_spare(self) -> bool:
        return self.process is None and self.reuses > 0

    @property
    def is_being_cleaned(self) -> bool:
        """A process has left it, and the next runtime has not called yet."""
        return self.reuses > 0 and not self.reusable


@dataclass(kw_only=True, eq=False)
class Log(Record):
    """The end of a pod's log. Its id is the pod's `tenure`, and it dates from when the process claimed the pod."""

    table = "logs"
    process: str
    pod: str
    created_at: float
    body: str  # as JSON, which can hold a NUL; null while a pod that is being cleaned has yet to send it

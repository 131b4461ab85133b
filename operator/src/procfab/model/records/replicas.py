"""The operators that share a store. One that has a store to itself writes neither record."""

from dataclasses import dataclass

from procfab.model.records.base import Record


@dataclass(kw_only=True, eq=False)
class Replica(Record):
    """A run of the operator. Its id is the `runner` of the calls that it makes."""

    table = "replicas"
    pod: str
    seen_at: float
    steady_since: float  # it has signed in without a gap since then


@dataclass(kw_only=True, eq=False)
class Term(Record):
    """Counts the times that a replica has become the leader."""

    table = "terms"
    number: int

"""What the store holds: one class for each table. Times are Unix seconds."""

from procfab.model.records.base import Payload, Record
from procfab.model.records.calls import Call, Tally
from procfab.model.records.pods import Contract, Log, Pod
from procfab.model.records.processes import Decision, DecisionKind, Parcel, Process, Request, Role, Stage
from procfab.model.records.replicas import Replica, Term
from procfab.model.records.turns import Alarm, Entry, Event, EventKind, Piece, Wait

__all__ = [
    "RECORDS",
    "Alarm",
    "Call",
    "Contract",
    "Decision",
    "DecisionKind",
    "Entry",
    "Event",
    "EventKind",
    "Log",
    "Parcel",
    "Payload",
    "Piece",
    "Pod",
    "Process",
    "Record",
    "Replica",
    "Request",
    "Role",
    "Stage",
    "Tally",
    "Term",
    "Wait",
]

RECORDS = (
    Contract,
    Payload,
    Process,
    Request,
    Event,
    Entry,
    Wait,
    Alarm,
    Pod,
    Call,
    Tally,
    Piece,
    Parcel,
    Log,
    Decision,
    Replica,
    Term,
)

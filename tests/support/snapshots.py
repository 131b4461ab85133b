"""Records and snapshots for the table tests of `rules/`, each with the least that it needs."""

from procfab.model.contract import ContractSpec
from procfab.model.process import ProcessSpec
from procfab.model.reasons import Phase
from procfab.model.records import Contract, EventKind, MailboxEvent, Pod, Process, Request, Role
from procfab.model.status import Limits
from procfab.rules.snapshot import Snapshot, Turn

VERSION = "v1"


def contract_spec(**fields):
    return ContractSpec.model_validate({"task": "t"} | fields)


def process(spec=None, **fields):
    spec = ProcessSpec.model_validate({"contract": "c"} | (spec or {}))
    usual = {"id": "p", "namespace": "n", "name": "p", "contract": "c", "uid": "u", "phase": Phase.RUNNING}
    return Process(**usual | {"spec": spec, "created_at": 0, "idle_since": 0} | fields)


def request(**fields):
    usual = {"id": "r", "process": "p", "position": 1, "role": Role.OWN, "created_at": 0, "root": "r"}
    return Request(**usual | {"version": VERSION, "started_at": 0, "limits": Limits(deadline="1h")} | fields)


def event(**fields):
    usual = {"id": "e", "process": "p", "request": "r", "position": 1, "kind": EventKind.INPUT, "created_at": 0}
    return MailboxEvent(**usual | fields)


def pod(name="w", **fields):
    """One that has started, and has its rights."""
    usual = {"id": f"n/{name}", "namespace": "n", "name": name, "contract": "c", "version": VERSION, "process": "p"}
    return Pod(**usual | {"created_at": 0, "seen_at": 0, "bound": True} | fields)


def turn(of=None, spec=None, timer=None, in_call=False, in_side_effect=False, **fields):
    return Turn(event(**fields), of or request(), spec or contract_spec(), timer, in_call, in_side_effect)


def snapshot(**fields):
    usual = {
        "process": process(),
        "contract": Contract(id="n/c", version=VERSION, problem=None),
        "heartbeat_timeout": 30,
        "listening_since": 0,
        "pod_spec": contract_spec() if fields.get("pod") else None,
    }
    return Snapshot(**usual | fields)

"""The hosts that a pod may reach, and the journal's record of its connections."""

import json

from procfab.kernel.pods.identity import PodIdentity, current_turn, identify
from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.documents import text
from procfab.model.hosts import Connection, Grant
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Entry, Process, Request
from procfab.model.values import printable
from procfab.rules import hosts

MAX_LINES = {"connected": 100, "refused": 20, "failed": 20}  # for one request; a refusal is an Event too
_SLOT = "hosts"  # the request, and for each outcome and destination its line and its count
_OTHERS = ""
_VERBS = {"connected": "connected to", "refused": "refused", "failed": "could not reach"}


@only_reads
def grant(work: UnitOfWork, pod_identity: PodIdentity) -> Grant:
    pod, ceiling = identify(work, pod_identity), work.settings.ceiling
    asked, allowed = work.version(pod.version).spec.capabilities.hosts, ceiling.hosts_for(pod.namespace)
    return Grant(
        namespace=pod.namespace,
        contract=pod.contract,
        process=work.process(pod.process).name,
        pod=pod.name,
        reuses=pod.reuses,
        hosts=[host for host in asked if hosts.is_within(host, allowed)],  # the ceiling may have been lowered
        ranges=ceiling.host_ranges_for(pod.namespace),
    )


def record(work: UnitOfWork, pod_identity: PodIdentity, connection: Connection) -> None:
    """A request has one line for each destination and outcome, which counts the repeats."""
    process, turn = work.process(identify(work, pod_identity).process), current_turn(work, pod_identity)
    request = work.request(turn.request) if turn else None
    scope, stored = json.loads(work.read(process.id, _SLOT, b"[null,{}]"))
    outcomes = stored if scope == (request and request.id) else {}
    lines = outcomes.setdefault(connection.outcome, {})
    destination = printable(connection.destination)
    if destination not in lines and len(lines) >= MAX_LINES[connection.outcome]:
        destination = _OTHERS
    id, count = lines.get(destination, (None, 0))
    if entry := work.tx.get(Entry, id):
        entry.detail = f"{entry.detail.removesuffix(f' ({count:,} times)')} ({count + 1:,} times)"
    else:
        entry, count = _add_line(work, process, request, connection, destination), 0
    lines[destination] = entry.id, count + 1
    work.save(process, _SLOT, text([request and request.id, outcomes]))


def _add_line(
    work: UnitOfWork, process: Process, request: Request | None, connection: Connection, destination: str
) -> Entry:
    what = f"{destination}: {connection.detail}" if destination else "further hosts, which the proxy's log names"
    words = f"{_VERBS[connection.outcome]} {what}"
    if connection.outcome == "refused":
        return work.warn(process, Cause(Reason.DENIED, f"the egress proxy {words}"), request)
    return work.note(process, "host", words, request)

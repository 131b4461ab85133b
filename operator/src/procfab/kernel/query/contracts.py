"""Contracts as callers see them."""

from dataclasses import dataclass

from procfab.kernel.ledger import budget_scopes
from procfab.kernel.query.reports import existing
from procfab.kernel.txn.unit_of_work import UnitOfWork, only_reads
from procfab.model.contract import ContractSpec, ModelBudget
from procfab.model.reasons import Cause
from procfab.model.records import Contract, MailboxEvent, Payload, Process, Request
from procfab.model.refusals import NotFound


@dataclass(frozen=True)
class ContractReport:
    spec: ContractSpec | None  # None unless it can run
    problem: Cause | None
    left: ModelBudget  # of its daily budget


@dataclass(frozen=True)
class Grant:
    spec: ContractSpec
    is_current: bool


def of_contract(work: UnitOfWork, namespace: str, name: str) -> ContractReport:
    contract = work.tx.get(Contract, f"{namespace}/{name}")
    if contract is None or contract.version is None:
        return ContractReport(None, contract.problem if contract else None, ModelBudget())
    spec = work.version(contract.version).spec
    scopes = budget_scopes.daily(work, contract.id, spec.constraints.daily_budget)
    return ContractReport(spec, None, ModelBudget.model_validate({s.what: max(s.left, 0) for s in scopes}))


@only_reads
def grant_of(work: UnitOfWork, id: str, request_id: str | None) -> Grant:
    """The version that a process's request ran under, by default the latest. Before any has, it is the current one."""
    process = existing(work, Process, id)
    turn, contract = work.tx.get(MailboxEvent, process.turn), work.tx.get(Contract, process.contract_id)
    request = (
        work.tx.get(Request, request_id or (turn.request if turn else None))
        or work.tx.first(Request, process=id, finished_at=None, order="position")
        or work.tx.get(Request, process.last_request)
    )
    current = contract.version if contract else None
    version = (request and request.version) or current
    if version is None or not work.tx.exists(Payload, id=version):
        raise NotFound(f'no version of contract "{process.contract}" is kept for process "{process.name}"')
    return Grant(work.version(version).spec, version == current)

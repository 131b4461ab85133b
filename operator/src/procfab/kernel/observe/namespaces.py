"""Recording what a namespace has become: its UID, its AgentQuotas, and its size."""

from procfab.kernel.ledger.quotas import size_of_files
from procfab.kernel.txn.notifications import Notification, Topic, budget_of
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.contract import ModelBudget
from procfab.model.quota import Quota, QuotaSpec
from procfab.model.records import Namespace
from procfab.rules.quotas import is_worth_recording

_NO_SPEND = QuotaSpec(monthly=ModelBudget(tokens=0))


def observe(work: UnitOfWork, name: str, uid: str) -> None:
    namespace = _record(work, name)
    if namespace.uid not in (None, uid):
        namespace.ledger = uid
    namespace.uid = uid


def observe_quotas(work: UnitOfWork, name: str, specs: dict[str, QuotaSpec | None], stored: int | None) -> None:
    """A spec is None if it cannot be read. A change locks the namespace, so few sizes are recorded."""
    namespace = _record(work, name)
    earlier = {quota.name: quota.spec for quota in namespace.quotas}
    quotas = tuple(Quota(name=each, spec=specs[each] or earlier.get(each, _NO_SPEND)) for each in sorted(specs))
    if quotas != namespace.quotas:
        namespace.quotas = quotas
        work.notifications.append(Notification(Topic.SUBJECT, budget_of(name)))
    if stored is not None and is_worth_recording(quotas, size_of_files(work, name), namespace.stored, stored):
        namespace.stored = stored


def _record(work: UnitOfWork, name: str) -> Namespace:
    return work.tx.get(Namespace, name) or work.tx.add(Namespace(id=name, ledger=name))

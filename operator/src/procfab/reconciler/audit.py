"""Compares the store with the objects, before the operator starts a pod or serves a call.

A store from an older backup holds work that has since been done. Other replicas may be at work meanwhile, so the store
is read both before and after the objects are listed: an object is gone only if the store had it before, and ahead only
if the store is still behind afterwards.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from procfab.kernel import losses, processes
from procfab.kernel.core import Kernel
from procfab.kernel.losses import Account, Mark
from procfab.kube.cache import Cache
from procfab.model import kinds
from procfab.model.fields import Object
from procfab.model.names import ID_ANNOTATION
from procfab.model.reasons import Phase

log = logging.getLogger(__name__)


async def audit(kernel: Kernel, cache: Cache, fill_cache: Callable[[], Awaitable[None]]) -> None:
    before, children = await kernel.run(lambda work: (losses.accounts(work), losses.known_children(work)))
    await fill_cache()
    objects, messages = cache.all(kinds.PROCESS), cache.all(kinds.MESSAGE)
    accounts, born, unanswered = await kernel.run(
        lambda work: (losses.accounts(work), losses.known_children(work), losses.open_messages(work))
    )
    marks = {id: mark_of(obj, kernel.store_id) for obj in objects if (id := _id_in(accounts, obj))}
    behind = {id for id, mark in marks.items() if accounts[id].is_behind(mark)}
    behind |= {id for each in messages if _has_ended(each) and (id := unanswered.get(each["metadata"]["uid"]))}
    behind |= _parents_of_unknown(objects, children | born, accounts)
    if behind:
        log.warning("the store is older than the objects; giving up the work of %d processes", len(behind))
    await asyncio.gather(*(kernel.run(losses.give_up, id, marks) for id in behind))

    namespaces = kernel.settings.namespaces
    living = {obj["metadata"]["uid"] for obj in objects if "deletionTimestamp" not in obj["metadata"]}
    gone = [
        id
        for id, account in before.items()
        if account.uid and account.uid not in living and (not namespaces or account.namespace in namespaces)
    ]
    await asyncio.gather(*(kernel.run(processes.observe_deletion, id) for id in gone))


def mark_of(obj: Object, store_id: str) -> Mark:
    status = obj["status"]
    return Mark(status.get("revision"), status.get("store", store_id) != store_id, _has_ended(obj))


def _has_ended(obj: Object) -> bool:
    return Phase(obj["status"].get("phase", Phase.PENDING)).final


def _child_id(obj: Object) -> str | None:
    id: str | None = obj["metadata"].get("annotations", {}).get(ID_ANNOTATION)
    return id


def _id_in(accounts: dict[str, Account], obj: Object) -> str | None:
    """A copy of a child's object has its annotation, but not its UID."""
    namespace, uid = obj["metadata"]["namespace"], obj["metadata"]["uid"]
    for id in (uid, _child_id(obj)):
        if id and (account := accounts.get(id)) and account.namespace == namespace and account.uid in (uid, None):
            return str(id)
    return None


def _parents_of_unknown(objects: list[Object], known: set[str], accounts: dict[str, Account]) -> set[str]:
    """Those that have spawned a child of which the store knows nothing, and would spawn it again."""
    strangers = [obj["metadata"] for obj in objects if (id := _child_id(obj)) and id not in known]
    owners = {
        (child["namespace"], owner["uid"])
        for child in strangers
        if child["uid"] not in accounts and "deletionTimestamp" not in child
        for owner in child.get("ownerReferences", ())
    }
    return {id for id, each in accounts.items() if (each.namespace, each.uid) in owners and not each.has_ended}

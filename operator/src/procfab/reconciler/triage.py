"""Which processes need a pass after a start, a takeover or a gap in notifications. Of very many, few do at once."""

import asyncio
from collections.abc import AsyncIterator
from enum import Enum, auto

from procfab.kernel.query import inventory
from procfab.kernel.query.inventory import StoredProcess
from procfab.kube.cache import place_of
from procfab.model import kinds
from procfab.model.fields import Object
from procfab.model.reasons import Phase
from procfab.reconciler.cluster import Cluster

_AT_REST = {Phase.IDLE, *(phase for phase in Phase if phase.final)}
_SLICE = 2000


class Need(Enum):
    NOW = auto()
    LATER = auto()  # a counter may be out of date, or a timer is to be set, which `timers.py` stands in for meanwhile


async def needs(cluster: Cluster) -> AsyncIterator[tuple[tuple[str, str], Need]]:
    cache, recorded = cluster.cache, set()
    async for stored in inventory.processes(cluster.kernel):
        recorded.add(stored.uid)
        if found := need(stored, cache.living(kinds.PROCESS, stored.namespace, stored.name), cluster.kernel.store_id):
            yield (stored.namespace, stored.name), found
    for number, obj in enumerate(cache.all(kinds.PROCESS)):
        if obj["metadata"]["uid"] not in recorded:
            yield place_of(obj), Need.NOW
        if number % _SLICE == 0:
            await asyncio.sleep(0)


def need(stored: StoredProcess, obj: Object | None, store: str) -> Need | None:
    if obj is None or stored.phase not in _AT_REST:
        return Need.NOW
    metadata, status = obj["metadata"], obj["status"]
    seen = metadata["uid"], metadata["generation"], status.get("observedGeneration"), status.get("phase")
    if seen != (stored.uid, stored.generation, stored.generation, stored.phase):
        return Need.NOW
    if "pod" in status or status.get("store") != store:
        return Need.NOW
    has_timer = stored.wake_at is not None or (stored.phase != Phase.IDLE and "ttlAfterFinished" in obj["spec"])
    return Need.LATER if has_timer or status.get("revision") != stored.revision else None

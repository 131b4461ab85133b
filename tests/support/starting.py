"""An operator that starts on a restored store."""

from procfab.kube.cache import Cache
from procfab.model import kinds
from procfab.reconciler.audit import audit

_KINDS = {"AgentProcess": kinds.PROCESS, "AgentMessage": kinds.MESSAGE}


async def compare(world, objects, meanwhile=None):
    """`meanwhile` is what another replica does after the objects were listed."""
    cache = Cache()

    async def fill():
        for obj in objects:
            if kind := _KINDS.get(obj["kind"]):
                cache.put(kind, obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}})
        if meanwhile:
            await meanwhile()

    await audit(world.kernel, cache, fill)

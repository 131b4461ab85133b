"""What every service works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kube.cache import Cache
from procfab.kube.client import Client
from procfab.model.fields import Object
from procfab.model.kinds import Kind


@dataclass(frozen=True)
class Backend:
    kernel: Kernel
    wakeups: Wakeups
    client: Client
    cache: Cache
    refresh_contract: Callable[[str, str], Awaitable[object]]  # a new request reads its contract's documents afresh

    async def living(self, kind: Kind, namespace: str, name: str) -> Object | None:
        """One that was created a moment ago may not be in the cache yet."""
        if self.cache.get(kind, namespace, name) is None and (obj := await self.client.get(kind, namespace, name)):
            self.cache.put(kind, obj)
        return self.cache.living(kind, namespace, name)

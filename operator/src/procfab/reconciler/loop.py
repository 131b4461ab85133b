"""Routes changes to the queue, and the queue to the part that handles each kind."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Self

from procfab.kernel.maintenance import retention
from procfab.kernel.query import inventory
from procfab.kernel.txn.notifications import Notification, Topic
from procfab.kube.cache import place_of
from procfab.kube.client import ApiError
from procfab.kube.logs import is_noticed
from procfab.kube.watching import WATCHED
from procfab.model import kinds
from procfab.model.fields import Object, seconds
from procfab.model.kinds import Kind
from procfab.model.names import CONTRACT_LABEL, PROCESS_LABEL
from procfab.reconciler import accounts
from procfab.reconciler.cluster import Cluster, Key
from procfab.reconciler.contracts import Contracts
from procfab.reconciler.listings import Listings
from procfab.reconciler.messages import Messages
from procfab.reconciler.processes import Processes
from procfab.reconciler.queue import Queue
from procfab.rules import failure
from procfab.rules.grants import all_tools
from procfab.rules.pools import REFILL_DELAY
from procfab.store.connection import StoreError
from procfab.validator.helper import NoHelper
from procfab.validator.lanes import StillValidating, impatiently

_REFERENCES = {"delegates", "specialists", "models", "tools"}
_KINDS = {Topic.PROCESS: kinds.PROCESS, Topic.MESSAGE: kinds.MESSAGE, Topic.CONTRACT: kinds.CONTRACT}
_WORKERS = 12  # they mostly wait for the API server
# Or each message and each model call would write a status or several. The more are busy, the longer each waits.
_MIN_DEBOUNCE, _MAX_DEBOUNCE = 1.0, 5.0
_DEBOUNCE_FOR_EACH = 0.25
_RESYNC_EVERY = 0.5  # at most
_SWEEP_EVERY = 10.0
_SWEEP_REACH_EVERY = 15.0  # these sweeps list from the API server
_SWEEP_ACCOUNTS_EVERY = 60.0  # one that is left has no rights
_TRIM_EVERY = 600.0

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, cluster: Cluster) -> None:
        self.queue: Queue[Key] = Queue(self._lane)
        self._cluster = cluster
        self._contracts = Contracts(cluster)
        self._processes = Processes(cluster, self._contracts)
        self._messages = Messages(cluster, self._contracts)
        self._listings = Listings(cluster, self.queue.add)
        self._missed_notifications = asyncio.Event()

    def __enter__(self) -> Self:
        """The cache must have been filled: until then, an object that is absent from it may not be gone."""
        cluster = self._cluster
        for message in cluster.cache.all(kinds.MESSAGE):
            self._messages.track(None, message)
        cluster.cache.listeners.append(self._on_object)
        cluster.kernel.subscribers.append(self._on_notifications)
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.cache.listeners.remove(self._on_object)
        self._cluster.kernel.subscribers.remove(self._on_notifications)
        self.queue.close()

    async def catch_up(self) -> None:
        await self._add_everything()
        for contract in self._cluster.cache.all(kinds.CONTRACT):
            await self.refresh_contract(*place_of(contract))

    async def refresh_contract(self, namespace: str, name: str) -> None:
        """One that cannot be checked at once is left to its own pass."""
        with impatiently(), suppress(StillValidating, NoHelper):
            await self._contracts.refresh(namespace, name)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WORKERS):
                tasks.create_task(self.queue.serve(self._reconcile))
            tasks.create_task(every(_RESYNC_EVERY, self._resync))
            tasks.create_task(every(_SWEEP_EVERY, self._sweep))
            for sweep in (self._cluster.rights.sweep, self._cluster.network.sweep):
                tasks.create_task(every(_SWEEP_REACH_EVERY, sweep, first=1.0))
            tasks.create_task(every(_SWEEP_ACCOUNTS_EVERY, partial(accounts.sweep, self._cluster), first=_SWEEP_EVERY))
            kernel = self._cluster.kernel
            trim_every = min(max(seconds(kernel.settings.retention.history) / 10, _SWEEP_EVERY), _TRIM_EVERY)
            tasks.create_task(every(trim_every, partial(retention.trim, kernel), first=_SWEEP_EVERY))

    async def _reconcile(self, key: Key) -> float | None:
        with impatiently():
            return await self._dispatch(key)

    async def _dispatch(self, key: Key) -> float | None:
        if not key.kind.is_namespaced:
            return await self._listings.reconcile(key.kind, key.name)
        if key.kind is kinds.CONTRACT:
            return await self._contracts.reconcile(key.namespace, key.name)
        if key.kind is kinds.MESSAGE:
            return await self._messages.reconcile(key.namespace, key.name)
        delay = await self._processes.reconcile(key.namespace, key.name)
        for message in self._messages.waiting_for(key.namespace, key.name):
            self._add(kinds.MESSAGE, key.namespace, message)
        return delay

    def _add(self, kind: Kind, namespace: str, name: str) -> None:
        if not kind.is_namespaced or self._is_ours(namespace):
            self.queue.add(Key(kind, namespace, name))

    def _add_debounced(self, kind: Kind, namespace: str, name: str) -> None:
        if self._is_ours(namespace):
            delay = min(_MIN_DEBOUNCE + _DEBOUNCE_FOR_EACH * self.queue.deferred, _MAX_DEBOUNCE)
            self.queue.add_within(Key(kind, namespace, name), delay)

    def _is_ours(self, namespace: str) -> bool:
        """What lies in a namespace that was taken off the list is left as it is, not taken for deleted."""
        namespaces = self._cluster.kernel.settings.namespaces
        return not namespaces or namespace in namespaces

    def _lane(self, key: Key) -> Hashable:
        spec = (self._cluster.cache.get(key.kind, key.namespace, key.name) or {}).get("spec", {})
        return key.kind, key.namespace, spec.get("contract") or spec.get("process")

    def _on_object(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        namespace, name = place_of(obj)
        if kind is kinds.POD:
            if old and new and _bearing(old) == _bearing(new):
                return
            if process := obj["metadata"].get("labels", {}).get(PROCESS_LABEL):
                self._add(kinds.PROCESS, namespace, process)
            elif contract := obj["metadata"].get("labels", {}).get(CONTRACT_LABEL):
                self._add(kinds.CONTRACT, namespace, contract)
            return
        if kind is kinds.MESSAGE:
            self._messages.track(old, new)
        (self._add_debounced if kind is kinds.PROCESS and _is_echo(old, new) else self._add)(kind, namespace, name)
        is_referred_to = kind is kinds.CONTRACT or not namespace or obj["spec"].get("type") == "Specialist"
        if is_referred_to and _edition(old) != _edition(new):
            self._recheck_referrers(namespace or None)
        elif kind is kinds.TOOL_SERVER and old and new and all_tools(old["status"]) != all_tools(new["status"]):
            for place in self._contracts.tool_grants.grantees(name):
                self._add(kinds.CONTRACT, *place)

    def _recheck_referrers(self, namespace: str | None) -> None:
        for contract in self._cluster.cache.all(kinds.CONTRACT, namespace):
            spec = contract["spec"]
            if spec.get("hooks") or spec.get("capabilities", {}).keys() & _REFERENCES:
                self._add(kinds.CONTRACT, *place_of(contract))

    def _on_notifications(self, notifications: list[Notification]) -> None:
        for topic, subject, can_wait in notifications:
            namespace, _, name = subject.partition("/")
            if topic in _KINDS:
                (self._add_debounced if can_wait else self._add)(_KINDS[topic], namespace, name)
            elif topic is Topic.POOL:
                self.queue.add_within(Key(kinds.CONTRACT, namespace, name), REFILL_DELAY if can_wait else 0)
            elif topic is Topic.EVERYTHING:
                self._missed_notifications.set()

    async def _resync(self) -> None:
        await self._missed_notifications.wait()
        self._missed_notifications.clear()
        try:
            await self._add_everything()
        except StoreError:
            self._missed_notifications.set()
            raise

    async def _add_everything(self) -> None:
        known = await self._cluster.kernel.run(inventory.names)
        recorded = {kinds.CONTRACT: known.contracts, kinds.PROCESS: known.processes, kinds.MESSAGE: known.messages}
        for kind in (kind for kind in WATCHED if kind is not kinds.POD):
            for namespace, name in (*map(place_of, self._cluster.cache.all(kind)), *recorded.get(kind, ())):
                self._add(kind, namespace, name)

    async def _sweep(self) -> None:
        kernel, client = self._cluster.kernel, self._cluster.client
        for child in await kernel.run(inventory.expired_children):
            self._add(kinds.PROCESS, child.namespace, child.name)
        # A pod's record commits before the pod is created, so the pods must be listed first.
        pods = self._cluster.cache.all(kinds.POD)
        recorded = await kernel.run(inventory.pod_ids)
        for pod in pods:
            namespace, name = place_of(pod)
            if f"{namespace}/{name}" not in recorded and not pod["metadata"].get("deletionTimestamp"):
                await client.delete(kinds.POD, namespace, name, uid=pod["metadata"]["uid"])
        await retention.purge(kernel)


def _edition(obj: Object | None) -> tuple[str, int] | None:
    return (obj["metadata"]["uid"], obj["metadata"]["generation"]) if obj else None


def _bearing(pod: Object) -> tuple[object, ...]:
    """All that a pass reads of a pod. Most of what the kubelet reports changes none of it."""
    metadata = pod["metadata"]
    state = failure.diagnose(pod), is_noticed(pod)
    return metadata["uid"], metadata.get("labels"), metadata.get("deletionTimestamp"), state


def _is_echo(old: Object | None, new: Object | None) -> bool:
    """Of the operator's own write of a status. Looking again at once would keep a busy process's writes going."""
    if old is None or new is None or new["status"].get("revision", -1) <= old["status"].get("revision", -1):
        return False
    return _edition(old) == _edition(new) and "deletionTimestamp" not in new["metadata"]


async def every(interval: float, job: Callable[[], Awaitable[None]], *, first: float | None = None) -> None:
    for pause in itertools.chain([first or interval], itertools.repeat(interval)):
        await asyncio.sleep(pause)
        try:
            await job()
        except (ApiError, StoreError) as error:
            log.warning("periodic work will be tried again: %s", error)

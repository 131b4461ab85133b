"""Which replicas are alive. Each signs in every few seconds, and ends the calls of any that has stopped doing so."""

import asyncio
from contextlib import suppress

from procfab.fairness import lanes
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.txn.notifications import Notification, Topic
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.kernel.worker.meter import close_lost
from procfab.model.records import Call, Replica
from procfab.store.connection import StoreError
from procfab.store.filters import SET

EVERY = 2.0
LATE = 6.0  # workers may be talking to a replica that does not hear them, so their silence is excused
GONE = 20.0


class Membership:
    def __init__(self, kernel: Kernel, pod: str) -> None:
        self._kernel = kernel
        self._pod = pod
        self._late: set[str] = set()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(EVERY)
            with suppress(StoreError):  # which the store has reported
                await self.sign_in()

    async def sign_in(self) -> None:
        with lanes.within(lanes.VITAL):
            at, self._late = await self._kernel.run(_sign_in, self._pod, self._late)
        self._kernel.listen_until(at + LATE)
        if self._late:
            self._kernel.resume_listening()

    async def sign_out(self) -> None:
        with suppress(StoreError):  # the others do the same after `GONE`
            await self._kernel.run(lambda work: _reap(work, work.runner))
        await self._kernel.finish_announcing()


def _sign_in(work: UnitOfWork, pod: str, were_late: set[str]) -> tuple[float, set[str]]:
    replicas = {replica.id: replica for replica in work.tx.find(Replica)}
    own = replicas.pop(work.runner, None) or work.tx.add(
        Replica(id=work.runner, pod=pod, seen_at=work.now, steady_since=work.now)
    )
    if work.now - own.seen_at > LATE:  # perhaps the store was away, and then nobody could sign in
        own.steady_since = work.now
    own.seen_at = work.now

    def is_gone(heard_at: float) -> bool:
        return work.now - max(heard_at, own.steady_since) > GONE

    for other in replicas.values():
        if other.pod == pod or is_gone(other.seen_at):  # a pod runs one operator at a time
            _reap(work, other.id)
    # Those of an operator that had the store to itself, or that was reaped, thawed for a moment and then died.
    with work.tx.unlocked():
        runners = work.tx.count_by(Call, "runner", runner=SET)
    for runner, _ in runners:
        if runner != own.id and runner not in replicas:
            close_lost(work, [call for call in work.tx.find(Call, runner=runner) if is_gone(call.created_at)])
    late = {other.id for other in replicas.values() if work.now - other.seen_at > LATE}
    if late - were_late or any(other.pod == pod for other in replicas.values()):
        work.notifications.append(Notification(Topic.EVERYTHING))  # it may have committed what it never announced
    return work.now, late


def _reap(work: UnitOfWork, runner: str) -> None:
    work.tx.remove_all(Replica, id=runner)
    close_lost(work, work.tx.find(Call, runner=runner, order="created_at"))

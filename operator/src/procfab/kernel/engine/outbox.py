"""Tells the other replicas where to look again: after the commits, and once for as many as there were meanwhile.

If a replica dies in between, `maintenance/membership.py` has the others look at everything.
"""

import asyncio
from contextvars import Context
from functools import partial

from procfab.fairness import lanes
from procfab.kernel.txn import notifications
from procfab.kernel.txn.notifications import Notification, Topic
from procfab.store.base import Store
from procfab.store.channel import Channel
from procfab.store.connection import StoreError

_SPACING = 0.002
_PATIENCE = 0.04  # of those that can wait
_MAX_WAITING = 20_000


class Outbox:
    def __init__(self, store: Store, channel: Channel, sender: str) -> None:
        self._store = store
        self._channel = channel
        self._sender = sender
        self._waiting: dict[Notification, None] = {}
        self._is_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._sending: asyncio.Task[None] | None = None

    def post(self, given: list[Notification], *, can_wait: bool = False) -> None:
        """What could not be sent goes with the next commit's, which is at latest the replica's next sign-in."""
        self._waiting.update(dict.fromkeys(given))
        if len(self._waiting) > _MAX_WAITING:
            self._waiting = {Notification(Topic.EVERYTHING): None}
        if not can_wait and given:
            self._start()
        elif self._waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_PATIENCE, self._start)

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_due = None, True
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send(), context=Context())

    async def drain(self) -> None:
        self._start()
        if self._sending:
            await asyncio.wait([self._sending])

    async def _send(self) -> None:
        with lanes.within(lanes.VITAL):
            while self._waiting and self._is_due:
                batch, self._waiting, self._is_due = self._waiting, {}, False
                messages = list(notifications.pack(self._sender, list(batch)))
                try:
                    await self._store.transact(partial(self._channel.send, messages=messages), lambda _: None)
                except StoreError:  # which the store has reported
                    self._waiting = batch | self._waiting
                    return
                await asyncio.sleep(_SPACING)

"""Waits to become the leader, leads for as long as it can prove that it may, and waits again.

To lead takes the Lease and then a new term in the store. A replica that loses touch with either makes way for one that
has both. The two are watched apart, so that a store that is only slow does not cost the leader its Lease.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from procfab.fairness import lanes
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.txn import terms
from procfab.kube.client import ApiError
from procfab.kube.lease import Lease
from procfab.store.connection import StoreError

T = TypeVar("T")

LOOK_EVERY = 1.0
RENEW_EVERY = 2.0
WITHOUT_STORE = 20.0
_PATIENCE = 6.0  # with the API server, so that a call that hangs leaves time for another
_SETBACKS = (ApiError, StoreError, TimeoutError)

log = logging.getLogger(__name__)


class Election:
    def __init__(self, kernel: Kernel, lease: Lease, lead: Callable[[int], Coroutine[Any, Any, None]]) -> None:
        """`lead` is given the term, and runs until it is cancelled."""
        self._kernel = kernel
        self._lease = lease
        self._lead = lead
        self._complaint = ""

    async def stand(self) -> None:
        """Runs until cancelled. Then `withdraw`."""
        with lanes.within(lanes.VITAL):
            while True:
                if term := await self._win():
                    log.info("this replica leads", extra={"term": term})
                    why = await self._serve(term)
                    log.warning("this replica no longer leads: %s", why, extra={"term": term})
                    await self.withdraw()
                await asyncio.sleep(LOOK_EVERY)

    async def withdraw(self) -> None:
        """Lets another start at once."""
        try:
            await _briefly(self._lease.release())
        except _SETBACKS as error:
            log.warning("the Lease is left to run out: %r", error)

    async def _win(self) -> int | None:
        try:
            if await _briefly(self._lease.is_available()):
                last = await self._kernel.run(terms.current)
                if await _briefly(self._lease.take()):
                    return await self._kernel.run(terms.begin, last)
        except _SETBACKS as error:
            self._complain(error)
        return None

    async def _serve(self, term: int) -> str:
        """Leads, and returns why it does so no longer."""
        self._complaint = ""
        async with asyncio.TaskGroup() as tasks:
            with lanes.within(""):
                leading = tasks.create_task(self._lead(term))
            proofs = [tasks.create_task(self._keep_lease()), tasks.create_task(self._keep_term(term))]
            lost, _ = await asyncio.wait(proofs, return_when=asyncio.FIRST_COMPLETED)
            for task in (leading, *proofs):
                task.cancel()
        return lost.pop().result()

    async def _keep_lease(self) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._lease.time_left) as expiry:
                while True:
                    await asyncio.sleep(RENEW_EVERY)
                    try:
                        if not await _briefly(self._lease.is_available()):
                            return "another has taken the Lease"
                        await _briefly(self._lease.take())
                    except _SETBACKS as error:
                        self._complain(error)
                    expiry.reschedule(asyncio.get_running_loop().time() + self._lease.time_left)
        return "the Lease was not renewed in time"

    async def _keep_term(self, term: int) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(WITHOUT_STORE) as expiry:
                while True:
                    await asyncio.sleep(RENEW_EVERY)
                    with suppress(StoreError):  # which the store has reported
                        if await self._kernel.run(terms.current) != term:
                            return "another term has begun"
                        expiry.reschedule(asyncio.get_running_loop().time() + WITHOUT_STORE)
        return "the store does not answer"

    def _complain(self, error: Exception) -> None:
        if (words := str(error) or "no answer in time") != self._complaint:
            log.warning("the Lease will be asked for again: %s", words)
        self._complaint = words


async def _briefly(call: Awaitable[T]) -> T:
    async with asyncio.timeout(_PATIENCE):  # `wait_for` can swallow a cancellation
        return await call

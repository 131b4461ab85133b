"""Waits to become the leader, leads for as long as it can prove that it may, and waits again.

To lead takes the Lease and then a new term in the store. A replica that loses touch with either stops renewing, and so
makes way for one that has both.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from procfab.kernel import terms
from procfab.kernel.core import Kernel
from procfab.kube.client import ApiError
from procfab.kube.lease import Lease
from procfab.store.connection import StoreError

LOOK_EVERY = 1.0
RENEW_EVERY = 2.0
_PATIENCE = 6.0  # for one attempt, so that a call that hangs leaves time for another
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
        while True:
            if term := await self._win():
                log.info("this replica leads", extra={"term": term})
                async with asyncio.TaskGroup() as tasks:
                    leading = tasks.create_task(self._lead(term))
                    why = await self._hold(term)
                    leading.cancel()
                log.warning("this replica no longer leads: %s", why, extra={"term": term})
            await asyncio.sleep(LOOK_EVERY)

    async def withdraw(self) -> None:
        """Lets another start at once."""
        try:
            await asyncio.wait_for(self._lease.release(), _PATIENCE)
        except _SETBACKS as error:
            log.warning("the Lease is left to run out: %r", error)

    async def _win(self) -> int | None:
        try:
            async with asyncio.timeout(_PATIENCE):
                if await self._lease.is_available():
                    last = await self._kernel.run(terms.current)
                    if await self._lease.take():
                        return await self._kernel.run(terms.begin, last)
        except _SETBACKS as error:
            self._complain(error)
        return None

    async def _hold(self, term: int) -> str:
        """Renews the Lease, and returns why it does so no longer."""
        self._complaint = ""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._lease.time_left) as expiry:
                while True:
                    await asyncio.sleep(RENEW_EVERY)
                    if not await self._renew(term):
                        return "another has taken over"
                    expiry.reschedule(asyncio.get_running_loop().time() + self._lease.time_left)
        return "the Lease was not renewed in time"

    async def _renew(self, term: int) -> bool:
        """False if there is no point in trying again."""
        try:
            async with asyncio.timeout(_PATIENCE):
                if await self._kernel.run(terms.current) != term or not await self._lease.is_available():
                    return False
                await self._lease.take()
        except _SETBACKS as error:
            self._complain(error)
        return True

    def _complain(self, error: Exception) -> None:
        if (words := str(error) or "no answer in time") != self._complaint:
            log.warning("the Lease will be asked for again: %s", words)
        self._complaint = words

"""Messages between the operators that share a PostgreSQL store."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from procfab.store.connecting import CONNECT_TIMEOUT, FAILURES, connect, describe
from procfab.store.connection import StoreError
from procfab.store.transaction import Transaction

_PAUSE = 0.5  # between attempts to connect
_PING_EVERY = 5.0  # a server that has vanished closes nothing

log = logging.getLogger("procfab.store")


class Channel:
    def __init__(self, url_file: Path, store: str) -> None:
        self._url_file = url_file
        self._name = f"procfab-{store}"  # stores can share a database
        self._is_lost = False

    def send(self, tx: Transaction, messages: list[str]) -> None:
        tx.query("SELECT count(pg_notify(?, message)) FROM unnest(?::text[]) message", self._name, messages, under=None)

    async def listen(self, hear: Callable[[str], None], connected: Callable[[], None]) -> None:
        """Runs until cancelled. What was sent before a call of `connected` may have been lost."""
        while True:
            try:
                await self._listen(hear, connected)
            except (StoreError, *FAILURES) as error:
                if not self._is_lost:
                    log.warning("the other replicas cannot be heard for now: %s", describe(error))
                self._is_lost = True
            await asyncio.sleep(_PAUSE)

    async def _listen(self, hear: Callable[[str], None], connected: Callable[[], None]) -> None:
        driver, closed = await connect(self._url_file), asyncio.Event()
        try:
            driver.add_termination_listener(lambda _: closed.set())
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await driver.add_listener(self._name, lambda _driver, _pid, _name, message: hear(str(message)))
            self._is_lost = False
            connected()
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PING_EVERY):
                        await closed.wait()
                await driver.execute("SELECT 1", timeout=CONNECT_TIMEOUT)
        finally:
            driver.terminate()

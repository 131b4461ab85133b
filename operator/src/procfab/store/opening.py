"""Opens the store that the settings name."""

import asyncio
import logging
import os

from procfab.model.settings import StoreSettings
from procfab.store import postgres
from procfab.store.base import Store
from procfab.store.connection import StoreBusy
from procfab.store.sqlite import SqliteStore

log = logging.getLogger("procfab.store")


async def open_store(settings: StoreSettings) -> Store:
    """Waits for a file that another operator holds, for room on its volume, and for a server that does not answer."""
    while True:
        try:
            if url_file := settings.postgres_url_file:
                return postgres.PostgresStore(url_file, await postgres.prepare(url_file), _stop, settings.connections)
            assert settings.path
            return SqliteStore(settings.path)
        except StoreBusy as error:
            log.warning("waiting: %s", error)
            await asyncio.sleep(1)


def _stop() -> None:
    """At once, to be started again. A drain would wait to its end for writes that this store will never take."""
    logging.shutdown()
    os._exit(1)

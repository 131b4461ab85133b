"""Deletes the files that nothing holds."""

import asyncio
import logging
import time

from procfab.blobs.base import BlobError
from procfab.kernel.commands import files
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.observe.scans import Scan, rows

_FILES = Scan("namespace, id, kept_until, EXISTS (SELECT 1 FROM file_holds WHERE file = files.id)", "files")
_REST = 20  # times as long as the search took

log = logging.getLogger(__name__)


async def sweep(kernel: Kernel) -> None:
    await asyncio.sleep(_REST * await collect(kernel))


async def collect(kernel: Kernel) -> float:
    """Returns the seconds that it spent on searching. A file that cannot be deleted now is found again."""
    searched, since = 0.0, time.monotonic()
    async for namespace, id, kept_until, is_held in rows(kernel, _FILES):
        searched += time.monotonic() - since
        if not is_held and kept_until <= kernel.clock() and await kernel.run(files.give_up, namespace, id):
            try:
                await asyncio.to_thread(kernel.blobs.delete, id)
            except BlobError as error:
                log.warning("files will be deleted later: %s", error)
                break
            await kernel.run(files.forget, namespace, id)
        since = time.monotonic()
    return searched

"""What the operator's pod runs while `store.maintenance` is set. It leaves the store alone, for `procfab-store`."""

import asyncio
import logging
import signal

from aiohttp import web

log = logging.getLogger("procfab")


async def stand_by(port: int) -> None:
    """It reports ready, or a rolling update would keep the last operator running."""

    async def is_well(_: web.Request) -> web.Response:
        return web.Response(text="in maintenance")

    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    app = web.Application()
    app.add_routes([web.get("/healthz", is_well), web.get("/readyz", is_well)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    await web.TCPSite(runner, port=port).start()
    log.warning("store.maintenance is set, so nothing is served or reconciled until it is unset")
    await stop.wait()
    await runner.cleanup()

"""The metrics port: Prometheus, and the kubelet's probes."""

import asyncio

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from procfab.server.metrics import Metrics


def application(metrics: Metrics, ready: asyncio.Event) -> web.Application:
    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await metrics.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def is_alive(_: web.Request) -> web.Response:
        # Answering shows that the event loop runs. A part that dies takes the whole program with it.
        return web.Response(text="ok")

    async def is_ready(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready.is_set() else web.Response(text="starting or stopping", status=503)

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", is_alive), web.get("/readyz", is_ready)])
    return app

"""`python -m procfab.egress_proxy`: serves until SIGTERM, and then lets open connections finish."""

import argparse
import asyncio
import logging
import resource
import signal
import sys
from contextlib import aclosing, suppress
from pathlib import Path

import uvloop
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from procfab.egress_proxy.dialing import Dialer
from procfab.egress_proxy.grants import Grants
from procfab.egress_proxy.pods import Limits
from procfab.egress_proxy.proxy import Proxy
from procfab.kube import tls
from procfab.server import logs

_DRAIN_SECONDS = 25.0  # within a pod's default grace period
_LEAVE_SERVICE_SECONDS = 2.0  # connections still arrive until every node has heard that this pod is going

log = logging.getLogger("procfab.egress_proxy")


def main() -> None:
    parser = argparse.ArgumentParser(description="Process Fabric's egress proxy. It runs inside the cluster.")
    parser.add_argument("--operator", required=True, help="the URL of the operator's worker port")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--metrics-port", type=int, required=True)
    parser.add_argument("--connections", type=int, nargs=3, required=True, metavar=("POD", "NAMESPACE", "TOTAL"))
    parser.add_argument("--tls-folder", type=Path)
    options = parser.parse_args()
    logs.configure("info")  # its log is the whole record of connections, so no setting turns it down
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        uvloop.run(_run(options))
    except tls.BadCertificate as error:
        log.critical("cannot start: %s", error)
        sys.exit(1)


async def _run(options: argparse.Namespace) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with aclosing(Grants(options.operator, options.tls_folder)) as grants:
        proxy = Proxy(grants, Dialer(), Limits(*options.connections))
        server = await proxy.listen(None, options.port, options.tls_folder and tls.server_context(options.tls_folder))
        monitoring = web.AppRunner(_monitoring(proxy), access_log=None)
        await monitoring.setup()
        await web.TCPSite(monitoring, port=options.metrics_port).start()
        log.info("serving")

        await stop.wait()
        log.info("stopping")
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await asyncio.sleep(_LEAVE_SERVICE_SECONDS)
                server.close()
                while proxy.pods.connections:
                    await asyncio.sleep(0.2)


def _monitoring(proxy: Proxy) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(proxy.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    return app


if __name__ == "__main__":
    main()

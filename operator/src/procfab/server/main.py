"""`procfab-operator`: puts the parts together, runs them, and stops them in order."""

import argparse
import asyncio
import gc
import logging
import signal
import sys
from contextlib import AsyncExitStack, aclosing, closing
from functools import partial
from pathlib import Path

import uvloop
from aiohttp import web
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import ConfigException, load_incluster_config
from pydantic import ValidationError

from procfab.api import app as api
from procfab.api.routing import Backend
from procfab.gateway.models.provider import Providers
from procfab.gateway.models.routes import ModelRoutes
from procfab.gateway.tools.routes import ToolRoutes
from procfab.gateway.tools.runner import Runner
from procfab.gateway.tools.servers import Servers
from procfab.kernel.core import Kernel
from procfab.kernel.desk import Desk
from procfab.kernel.meter import Meter, close_orphans
from procfab.kernel.signals import Signals
from procfab.kube import tls
from procfab.kube.cache import Cache
from procfab.kube.catalogue import Catalogue
from procfab.kube.client import ApiError, Client
from procfab.kube.tokens import Tokens
from procfab.kube.watching import watch
from procfab.model.fields import explain
from procfab.model.names import WORKER_AUDIENCE
from procfab.model.settings import Settings
from procfab.reconciler.cluster import Cluster
from procfab.reconciler.loop import Reconciler
from procfab.server import logs, probes, workers
from procfab.server.metrics import Metrics
from procfab.server.timing import TimedStore
from procfab.store.connection import StoreError
from procfab.store.opening import open_store

API_PORT = 8080
WORKER_PORT = 8081
METRICS_PORT = 9090

log = logging.getLogger("procfab")


def main() -> None:
    parser = argparse.ArgumentParser(description="The Process Fabric operator. It runs inside the cluster.")
    parser.add_argument("--config", type=Path, default=Path("/etc/procfab/config.json"))
    path = parser.parse_args().config
    try:
        settings = Settings.model_validate_json(path.read_bytes())
    except OSError as error:
        sys.exit(f"cannot read the configuration: {error}")
    except ValidationError as error:
        sys.exit(f"{path}: {explain(error, '')}")
    logs.configure(settings.log_level)
    # The API server takes objects 10,000 levels deep. One that could not be parsed would end every list and watch.
    sys.setrecursionlimit(12_000)
    gc.freeze()  # or every full collection would stop all calls to walk the imported modules
    try:
        uvloop.run(_run(settings))
    except (StoreError, ConfigException, tls.BadCertificate) as error:
        log.critical("cannot start: %s", error)
        sys.exit(1)


async def _run(settings: Settings) -> None:
    connection = Configuration()
    load_incluster_config(connection)  # type: ignore[no-untyped-call]
    connection.connection_pool_maxsize = 64
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # as PID 1 it would otherwise be deaf while it starts
    async with AsyncExitStack() as stack:
        store = TimedStore(await open_store(settings.store))
        stack.push_async_callback(store.close)
        client = Client(await stack.enter_async_context(ApiClient(connection)))
        kernel, cache, ready = Kernel(store, settings), Cache(), asyncio.Event()
        catalogue = Catalogue(client, cache, settings.namespace)
        if settings.tracing:
            from procfab.server.tracing import Tracer

            kernel.listeners.append(stack.enter_context(closing(Tracer(settings.tracing, catalogue))).hear)
        servers = await stack.enter_async_context(aclosing(Servers(catalogue)))
        reconciler = Reconciler(Cluster(kernel, client, cache, catalogue, servers))
        metrics = Metrics(kernel, client, reconciler.queue, cache, store)
        await _listen(stack, probes.application(metrics, ready), METRICS_PORT)
        await _catch_up(reconciler)
        await kernel.run(close_orphans)
        signals = Signals(kernel)
        desk = Desk(kernel, signals)
        tokens = Tokens(client, WORKER_AUDIENCE)
        app = workers.application(desk, tokens)
        runner = await stack.enter_async_context(Runner(kernel, servers))
        identify = partial(workers.identify, tokens)
        ToolRoutes(kernel, catalogue, servers, runner, identify).mount(app)
        ModelRoutes(kernel, Meter(kernel, signals), catalogue, Providers(), identify).mount(app)
        await _listen(stack, app, WORKER_PORT, settings.tls_folder)
        backend = Backend(kernel, signals, client, cache, reconciler.refresh_contract)
        await _listen(stack, api.application(backend), API_PORT, settings.tls_folder)
        kernel.resume_listening()
        ready.set()
        log.info("serving", extra={"store": store.identity})

        # kopf takes over SIGTERM and returns when it comes. On its way out it cancels every task younger than itself.
        stop = asyncio.Event()
        reconciling = asyncio.create_task(reconciler.serve())
        reconciling.add_done_callback(lambda _: stop.set())
        await watch(cache, settings.namespaces, connection, stop)
        ready.clear()
        reconciling.cancel()
        await asyncio.wait([reconciling])
        if not reconciling.cancelled():
            reconciling.result()


async def _catch_up(reconciler: Reconciler) -> None:
    while True:
        try:
            return await reconciler.catch_up()
        except ApiError as error:
            log.warning("cannot list the cluster's objects yet: %s", error)
            await asyncio.sleep(1)


async def _listen(stack: AsyncExitStack, app: web.Application, port: int, tls_folder: Path | None = None) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    context = tls.server_context(tls_folder) if tls_folder else None
    await web.TCPSite(runner, port=port, backlog=1024, ssl_context=context).start()

"""Puts the simulation together, and gives a test its connections into it."""

import asyncio
import io
import logging
import os
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from types import SimpleNamespace

from e2e import harness
from e2e.harness.release import NAMESPACE
from tests.support.apiserver import ApiServer, controllers, transports
from tests.support.apiserver.server import ADMIN_TOKEN
from tests.support.simulation import clocks, servers
from tests.support.simulation.kubelet import API_SERVER, Kubelet
from tests.support.simulation.loop import VirtualLoop
from tests.support.simulation.release import Release


class Cluster:
    def __init__(self, folder, monkeypatch):
        self.folder, self.loop, self.cleanup = folder, VirtualLoop(), ExitStack()
        self.server = ApiServer(NAMESPACE, clock=self.loop.wall_time)
        self.kubelet = Kubelet(self.loop, self.server, folder)
        self.release = Release(self, monkeypatch)
        self._loop_errors = []
        self.loop.set_exception_handler(lambda _, context: self._loop_errors.append(context))
        self._isolate(monkeypatch)
        host, port = API_SERVER
        endpoints = {"endpoints": [{"addresses": [host]}], "ports": [{"protocol": "TCP", "port": port}]}
        self.server.add("EndpointSlice", "default", "kubernetes", **endpoints)
        self.loop.start_on(host, servers.serve_app(transports.application(self.server), port))
        self.loop.start_on(host, controllers.run(self.server.registry))
        self.api = self.json_client(f"{host}:{port}", Authorization=f"Bearer {ADMIN_TOKEN}")

    def json_client(self, address, **headers):
        return _Api(self, address, headers)

    def connect(self, address):
        return _Connection(self.loop, address)

    def check(self):
        """Fails if anything has crashed, even if it was tried again with success."""
        self.release.raise_failure()
        self.kubelet.raise_failures()
        crashes = [record for record in self.release.records if record.exc_info or record.levelno >= logging.ERROR]
        assert [logging.Formatter().format(record) for record in crashes] == []
        assert self._loop_errors == []

    def close(self):
        with self.cleanup:
            self.release.cancel()  # first: kopf never finishes stopping if its inner tasks are cancelled for it
            while tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
            self.loop.close()

    def _isolate(self, monkeypatch):
        clocks.follow(self.loop, monkeypatch)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # each client would read the system's authorities


class _Connection(HTTPConnection):
    """Runs the cluster while it waits for the other end."""

    def __init__(self, loop, address, headers=()):
        super().__init__(address)
        self._loop, self._headers = loop, dict(headers)

    def request(self, method, url, body=None, headers=()):
        super().request(method, url, body, self._headers | dict(headers))

    def connect(self):
        pipe = self._loop.dial(self.host, self.port)
        self.sock = SimpleNamespace(
            sendall=lambda data: self._loop.run_until_complete(self._loop.sock_sendall(pipe, data)),
            makefile=lambda _: io.BufferedReader(_Reader(self._loop, pipe), 2**16),
            close=lambda: None,  # a response may still be read; the loop closes every pipe at its end
        )


class _Reader(io.RawIOBase):
    def __init__(self, loop, pipe):
        self._loop, self._pipe = loop, pipe

    def readable(self):
        return True

    def readinto(self, buffer):
        receiving = self._loop.sock_recv_into(self._pipe, buffer)
        return self._loop.run_until_complete(asyncio.wait_for(receiving, harness.waiting.PATIENCE))


class _Api(harness.Api):
    def __init__(self, cluster, address, headers):
        self.cluster, self.address, self._headers = cluster, address, headers
        self._connection, self._used_at = self.connect(), time.monotonic()

    def connect(self, timeout=None):
        return _Connection(self.cluster.loop, self.address, self._headers)

"""Puts the simulation together, and gives the harness of `e2e/` its ways into it."""

import asyncio
import io
import logging
import os
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import yaml

from e2e import harness
from e2e.harness import callers
from e2e.harness.history import History
from e2e.harness.release import NAMESPACE
from tests.support.apiserver import ApiServer, controllers, transports
from tests.support.apiserver.server import ADMIN_TOKEN
from tests.support.simulation import servers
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
        endpoints = {"endpoints": [{"addresses": [API_SERVER[0]]}], "ports": [{"protocol": "TCP", "port": API_SERVER[1]}]}
        self.server.add("EndpointSlice", "default", "kubernetes", **endpoints)
        self.loop.start_on(API_SERVER[0], servers.serve_app(transports.application(self.server), API_SERVER[1]))
        self.loop.start_on(API_SERVER[0], controllers.run(self.server.registry))
        self.api = Api(self)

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
            while tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
            self.loop.close()

    def _isolate(self, monkeypatch):
        thread = threading.current_thread()

        def in_this_thread(virtual, real):
            return lambda *arguments: (virtual if threading.current_thread() is thread else real)(*arguments)

        for name, virtual in {"time": self.loop.wall_time, "monotonic": self.loop.time, "sleep": self.loop.sleep}.items():
            monkeypatch.setattr(time, name, in_this_thread(virtual, getattr(time, name)))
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


class Api(harness.Api):
    def __init__(self, cluster):
        self.cluster = cluster
        self._connection, self._used_at = self.connect(), time.monotonic()

    def connect(self, timeout=None):
        return _Connection(self.cluster.loop, "{}:{}".format(*API_SERVER), {"Authorization": f"Bearer {ADMIN_TOKEN}"})


class _History(History):
    def __init__(self, registry, kind, namespace):
        self._registry, self._since, self._place = registry, registry.version, (kind, namespace)

    def changes(self):
        return [
            {"type": change.type, "object": change.object}
            for change in self._registry.changes[self._since :]
            if (change.object["kind"], change.object["metadata"].get("namespace")) == self._place
        ]


class Namespace(harness.Namespace):
    prelude = Path(__file__).with_name("prelude.py").read_text()

    def record(self, kind):
        return _History(self.api.cluster.server.registry, kind, self.name)

    def kubectl(self, *arguments, stdin=""):
        raise AssertionError("kubectl cannot reach the simulation; a test that needs it belongs in e2e/")

    def apply(self, *texts):
        """Creates the objects of these manifests."""
        for obj in (obj for text in texts for obj in yaml.safe_load_all(text) if obj):
            self.create(obj.pop("kind"), obj["metadata"]["name"], **obj)

    def release(self, pod):
        self.api.cluster.kubelet.containers[pod.get()["metadata"]["uid"]].is_released = True

    def serve(self, name, program, port, **env):
        """No pod is made for it."""
        address = self.api.cluster.kubelet.new_address()
        self.api.cluster.loop.start_on(address, servers.PROGRAMS[program.stem](port, env))
        time.sleep(0.01)
        return address, address

    def call_server(self, server, port, path, body):
        api = Api(self.api.cluster)
        api._connection = self.api.cluster.connect(f"{server}:{port}")
        return api.call("POST", path, body)


class Application(callers.Application):
    def connect(self):
        return self.ns.api.cluster.connect(self._address)

"""The whole way on loopback: a pod's proxy, the egress proxy, the worker port and a kernel.

DNS is a dictionary, and a connection to any address ends at the test's own server.
"""

import asyncio
import socket
from contextlib import AsyncExitStack, aclosing
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from procfab.egress_proxy import dialing, pods
from procfab.egress_proxy.grants import Grants
from procfab.egress_proxy.proxy import Proxy
from procfab.model.records import Entry
from procfab.throttle import Throttles
from procfab_worker.hosts import HostsProxy
from tests.support.worker_port import ByHand, worker_port
from tests.support.world import World

HOSTS = ["git.example.com", "*.packages.example.com", "chat.example.com:8443"]
LISTED = "10.20.0.1"


class Rig:
    def __init__(self, world, stack, folder):
        self.world, self._stack, self._folder = world, stack, folder
        self.dns, self.lookups, self.dialled, self.seen = {}, [], [], []

    async def start(self):
        enter = self._stack.enter_async_context
        await self.world.declare("c", worker={"handler": "none"}, capabilities={"hosts": HOSTS})
        self.operator = await enter(worker_port(self.world, Throttles(self.world.kernel.settings.limits)))
        self.site = await enter(RawTestServer(self._answer))
        grants = await enter(aclosing(Grants(str(self.operator.make_url("")), None, patience=0)))
        self.proxy = Proxy(grants, dialing.Dialer(self._look_up, self._connect), pods.Limits(4, 6, 8))
        server = await self.proxy.listen("127.0.0.1", 0)
        self._stack.callback(server.close)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.worker, self.url = await self.process("p")
        self.client = await enter(aiohttp.ClientSession(proxy=self.url))

    async def process(self, name, contract="c"):
        worker = await (await ByHand.of_new_process(self.world, self.operator, name, contract)).take_turn()
        return worker, self.pod(worker.pod)

    def pod(self, token):
        """Returns its HTTP_PROXY."""
        self.token_file = self._folder / token
        self.token_file.write_text(token)
        listener = socket.create_server(("127.0.0.1", 0))
        proxy = HostsProxy(self.address, "http://operator", str(self.token_file), f"127.0.0.1:{self.site.port}")
        self._stack.callback(asyncio.create_task(proxy.serve(listener)).cancel)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def send(self, data, url=None):
        """Returns the answer's status, and the streams from the end of its head."""
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url or self.url).port)
        self._stack.callback(writer.close)
        writer.write(data.encode("latin-1"))
        return int((await reader.readuntil(b"\r\n\r\n")).split()[1]), reader, writer

    def connect(self, target="git.example.com:443", url=None):
        return self.send(f"CONNECT {target} HTTP/1.1\r\nHost: x\r\n\r\n", url)

    async def journal(self):
        lines = sorted(await self.world.find(Entry), key=lambda line: line.position)
        return [line.detail for line in lines if line.kind in ("host", "warning")]

    def _look_up(self, name):
        self.lookups.append(name)
        if not (found := self.dns.get(name, [LISTED])):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return found() if callable(found) else found

    async def _connect(self, address, port):
        self.dialled.append((address, port))
        if address.endswith(".99"):
            raise ConnectionRefusedError(111, "Connection refused")
        return await dialing.connect("127.0.0.1", self.site.port)

    async def _answer(self, request):
        self.seen.append(request)
        if to := request.query.get("to"):
            return web.Response(status=302, headers={"Location": to})
        return web.Response(body=await request.content.read() or b"hello")


@pytest.fixture
def world(tmp_path):
    return World.at(tmp_path / "store.db", ceiling={"hosts": HOSTS, "hostRanges": ["10.20.0.0/16"]})


@pytest.fixture
async def rig(world, tmp_path, monkeypatch):
    monkeypatch.setattr(pods, "RECHECK_SECONDS", 0.05)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(world.close)
        rig = Rig(world, stack, tmp_path)
        await rig.start()
        yield rig

"""The worker's HTTP client and its proxy, against garbled peers on loopback."""

import asyncio
import contextlib
import posixpath
import socket
from urllib.parse import unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import strategies as st

from procfab_worker.protocol.http import Address, Client, NoResponse, TooLarge
from procfab_worker.proxy import Proxy
from tests.support.fuzzing import fuzzed, garbled
from tests.worker.loopback import Server

RESPONSES = [
    b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 8\r\n\r\n{"a": 1}',
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nA: b\r\n\r\n",
]
SMUGGLED = b"POST /worker/v1/commit HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n"
TARGETS = st.lists(st.sampled_from(["/", "/", "..", "%2e", ".", "%2f", "\\", "?", "#", "worker", "openai"]), max_size=6)
FRAMINGS = [
    b"Content-Length: %d\r\n\r\n%s" % (len(SMUGGLED), SMUGGLED),
    b"Transfer-Encoding: chunked\r\nContent-Length: 4\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(SMUGGLED), SMUGGLED),
    b"Connection: upgrade, content-length\r\nUpgrade: h2c\r\nExpect: 100-continue\r\nContent-Length: 0\r\n\r\n"
    + SMUGGLED,
]


@fuzzed(100, response=st.sampled_from(RESPONSES).flatmap(garbled))
async def test_a_garbled_response_is_read_or_counts_as_none(response):
    async with Server(lambda _: asyncio.sleep(0, response)) as server:
        client = Client(Address("127.0.0.1", server.port), max_bytes=40)
        with contextlib.closing(client), contextlib.suppress(NoResponse, TooLarge):
            answer = await client.request("POST", "/", {}, b"{}", 60)
            assert 200 <= answer.status < 1000
            assert len(answer.body) <= 40


@pytest.fixture
async def proxy(tmp_path):
    """Its port, and all that went wrong: a path outside the gateway's, or an exception that nothing caught."""
    wrong = []

    async def note(request):
        for path in (request.path, unquote(request.raw_path.partition("?")[0])):
            if not f"{posixpath.normpath(path)}/".startswith("/gateway/"):
                wrong.append(request.raw_path)
        return web.Response()

    (tmp_path / "token").write_text("t")
    asyncio.get_running_loop().set_exception_handler(lambda _, context: wrong.append(context))
    listener = socket.create_server(("127.0.0.1", 0))
    async with RawTestServer(note) as gateway:
        serving = asyncio.create_task(Proxy(str(gateway.make_url("")), str(tmp_path / "token")).serve(listener))
        yield listener.getsockname()[1], wrong
        assert not serving.done()
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        serving.cancel()


@fuzzed(100, target=TARGETS.map("".join), framing=st.sampled_from(FRAMINGS), data=st.data())
async def test_no_request_leads_through_the_proxy_to_the_worker_protocol(proxy, target, framing, data):
    port, wrong = proxy
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(data.draw(garbled(f"POST /{target} HTTP/1.1\r\nHost: x\r\n".encode() + framing)))
        with contextlib.suppress(TimeoutError):  # a request that was cut short gets no answer
            await asyncio.wait_for(reader.read(1), 0.02)
        writer.write_eof()
        await reader.read()
    assert wrong == []

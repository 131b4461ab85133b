"""The proxy, between a real HTTP client and a real HTTP server."""

import asyncio
import socket
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from procfab_worker.proxy import Proxy


@pytest.fixture
async def pod(tmp_path):
    """The gateway's port is held from the start, and listens after `serve`."""
    gateway, listener = socket.socket(), socket.create_server(("127.0.0.1", 0))
    gateway.bind(("127.0.0.1", 0))
    (token := tmp_path / "token").write_text("first\n")
    cleanups = []

    async def serve(handler):
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, gateway).start()
        cleanups.append(runner.cleanup)

    proxy = Proxy(f"http://127.0.0.1:{gateway.getsockname()[1]}", str(token))
    serving = asyncio.create_task(proxy.serve(listener))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with aiohttp.ClientSession() as client:
        yield SimpleNamespace(serve=serve, client=client, url=url, token=token, proxy=proxy)
    for cleanup in cleanups:
        await cleanup()
    serving.cancel()
    gateway.close()


async def describe(request):
    port = request.transport.get_extra_info("peername")[1]
    seen = {"path": request.raw_path, "headers": dict(request.headers), "port": port}
    return web.json_response(seen | {"size": len(await request.content.read())}, status=201, headers={"X-Kept": "yes"})


async def test_it_swaps_any_key_for_the_current_token_on_one_kept_connection(pod):
    await pod.serve(describe)
    seen = []
    for token in ("first", "second"):
        pod.token.write_text(token)
        headers = {"Authorization": "Bearer unused", "X-Api-Key": "unused", "anthropic-beta": "b"}
        async with pod.client.post(f"{pod.url}/openai/v1/x?a=1", headers=headers, data=b"x" * 900_000) as response:
            assert (response.status, response.headers["X-Kept"]) == (201, "yes")
            seen.append(await response.json())

    headers = [{name.lower(): value for name, value in each["headers"].items()} for each in seen]
    assert [each["authorization"] for each in headers] == ["Bearer first", "Bearer second"]
    assert "unused" not in str(headers)
    assert (seen[0]["path"], seen[0]["size"], headers[0]["anthropic-beta"]) == (
        "/gateway/openai/v1/x?a=1",
        900_000,
        "b",
    )
    assert seen[0]["port"] == seen[1]["port"]


async def test_neither_of_its_connections_holds_a_body_back_until_its_head_is_acknowledged(pod, monkeypatch):
    """Nagle's algorithm and a delayed acknowledgement would add 40 ms to each call."""
    sockets, write = set(), asyncio.StreamWriter.write

    def noting(writer, data):
        sockets.add(writer.get_extra_info("socket"))
        write(writer, data)

    monkeypatch.setattr(asyncio.StreamWriter, "write", noting)
    await pod.serve(describe)
    async with pod.client.post(f"{pod.url}/openai/v1/x", data=b"x") as response:
        await response.read()

    assert [bool(each.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)) for each in sockets] == [True, True]


async def test_it_streams_both_ways_at_once(pod):
    async def echo(request):
        await (response := web.StreamResponse()).prepare(request)
        async for line in request.content:
            await response.write(line)
        return response

    async def lines():
        yield b"one\n"
        await heard.wait()
        yield b"two\n"

    heard = asyncio.Event()
    await pod.serve(echo)
    async with pod.client.post(f"{pod.url}/mcp", data=lines(), expect100=True) as response:
        assert await response.content.readline() == b"one\n"
        heard.set()
        assert await response.content.read() == b"two\n"


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_hang_up_reaches_the_gateway(pod, has_begun):
    arrived, cancelled = asyncio.Event(), asyncio.Event()

    async def think(request):
        if has_begun:
            await web.StreamResponse().prepare(request)
        arrived.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def ask():
        async with pod.client.post(f"{pod.url}/x", json={}) as response:
            await response.read()

    await pod.serve(think)
    asking = asyncio.create_task(ask())
    await arrived.wait()
    asking.cancel()
    await asyncio.wait_for(cancelled.wait(), 60)


async def test_a_stream_that_breaks_is_not_passed_off_as_whole(pod):
    async def die(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    await pod.serve(die)
    with pytest.raises(aiohttp.ClientPayloadError):
        async with pod.client.get(f"{pod.url}/x") as response:
            await response.read()


async def test_it_waits_for_an_operator_that_is_away(pod):
    asking = asyncio.ensure_future(pod.client.get(f"{pod.url}/x"))
    assert not (await asyncio.wait([asking], timeout=0.1))[0]
    await pod.serve(describe)
    async with await asking as response:
        assert response.status == 201


async def test_it_gives_up_in_words_that_an_sdk_reads(pod):
    pod.proxy._patience = 0
    async with pod.client.post(f"{pod.url}/x", json={}) as response:
        assert response.status == 502
        assert "cannot connect" in (await response.json())["error"]["message"]


@pytest.mark.parametrize("path", ["/../worker/v1/next", "/mcp/%2e%2e/%2E%2E/worker/v1/next", "/..%2fworker/v1/next"])
async def test_it_leads_nowhere_but_to_the_gateway(pod, path):
    await pod.serve(describe)
    async with pod.client.get(URL(pod.url + path, encoded=True)) as response:
        assert response.status == 400


async def test_a_fragment_hides_no_step_upwards(pod):
    await pod.serve(describe)
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(pod.url).port)
    writer.write(b"GET /%2e%2e#x HTTP/1.1\r\nHost: x\r\n\r\n")
    assert b" 400 " in await reader.readline()
    writer.close()


@pytest.mark.parametrize(("path", "status"), [("/openai/v1/x", 429), ("/../x", 400)])
async def test_a_client_that_sends_all_before_it_reads_hears_an_early_refusal(pod, path, status):
    async def refuse(_):
        return web.Response(status=429)

    def call():
        with closing(HTTPConnection(pod.url.removeprefix("http://"))) as connection:
            connection.request("POST", path, b"x" * 20 * 2**20)
            return connection.getresponse().status

    await pod.serve(refuse)
    assert await asyncio.to_thread(call) == status

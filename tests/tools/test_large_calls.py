"""Large arguments on their way to a server, and large calls and results at `/gateway/mcp`."""

import asyncio
import json
import math

import pytest
from aiohttp import ClientPayloadError
from mcp.client.session import ClientSession

from procfab import bodies
from procfab.gateway.tools import endpoint
from procfab.kernel.commands import decisions
from procfab.model.records import Call
from procfab.model.scanning import SMALL
from procfab.model.values import MAX_VALUE_BYTES, dump
from tests.support.world import NAMESPACE
from tests.tools.rig import granting, job, listed, outcome, until
from tests.tools.test_odd_servers import FORMS, nested
from tests.tools.test_routes import PODS_TOKEN, connected, start, until_it_asks

pytestmark = pytest.mark.slow

ROWS = [{"id": number, "name": "é😀", "score": None} for number in range(10_000)]
HEADERS = PODS_TOKEN | {"Accept": "application/json", "Content-Type": "application/json"}
MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


def call_of(arguments, name="kit__a"):
    return {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@FORMS
async def test_large_arguments_reach_the_server_and_not_the_sdk(verbatim, servers, monkeypatch, form):
    given, call_tool = [], ClientSession.call_tool
    monkeypatch.setattr(ClientSession, "call_tool", lambda *a, **k: given.append(a[2]) or call_tool(*a, **k))
    hosted = await verbatim([], lambda _: {"result": {}}, **form)
    await outcome(servers, job("a", rows=ROWS))
    assert (hosted.calls, given) == ([{"name": "a", "arguments": {"rows": ROWS}}], [{}])


async def test_a_header_is_taken_from_large_arguments(host, servers):
    hosted = await host(handshake=False)
    result = await outcome(servers, job("headers", rows=ROWS, region="north"))
    assert (result["structuredContent"]["mcp-param-region"], hosted.app.calls) == ("north", ["headers"])


@MODES
async def test_a_large_call_and_its_result_pass_whole_and_the_sdk_sees_neither(
    world, verbatim, gateway, monkeypatch, reply_memory, mode
):
    async def recording(manager, request, body):
        response = await through_asgi(manager, request, body)
        sizes.extend([len(body), len(response.body)])
        return response

    def echo(params):
        return {"result": {"content": dump(params["arguments"]), "structuredContent": params["arguments"], **meta}}

    sizes, through_asgi, meta = [], endpoint._through_asgi, {"_meta": {"mine": 1}}
    monkeypatch.setattr(endpoint, "_through_asgi", recording)
    await verbatim(listed("a"), echo)
    await start(world, granting("*"))
    async with connected(gateway, mode) as client:
        result = await client.call_tool("kit__a", {"rows": ROWS}, meta={"padding": ROWS})
    assert result.structured_content == json.loads(result.content[0].text) == {"rows": ROWS}
    assert (result.meta["mine"], max(sizes) < SMALL) == (1, True)
    await until(lambda: not reply_memory.held)


async def test_large_arguments_are_unwrapped(world, verbatim, gateway):
    either = {"name": "either", "inputSchema": {"anyOf": [{"required": ["id"]}, {"required": ["url"]}]}}
    hosted = await verbatim([either, *listed("bare")], lambda _: {"result": {}})
    await start(world, granting("*"))
    async with connected(gateway) as client:
        for name in ("either", "bare"):
            await client.call_tool(f"kit__{name}", {"input": {"id": ROWS}})
    assert [call["arguments"] for call in hosted.calls] == [{"id": ROWS}, {"input": {"id": ROWS}}]


async def test_a_large_structured_result_that_is_no_object_reaches_an_older_client(world, verbatim, gateway):
    await verbatim(listed("a"), lambda _: {"result": {"structuredContent": [*ROWS, 'a"\\b']}})
    await start(world, granting("*"))
    async with connected(gateway, "legacy") as client:
        result = await client.call_tool("kit__a", {})
    assert result.structured_content["result"] == json.loads(result.content[0].text) == [*ROWS, 'a"\\b']


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"text": "x" * MAX_VALUE_BYTES}, f"is {MAX_VALUE_BYTES + 11:,} bytes of JSON; the limit is"),
        ({"rows": ROWS, "deep": nested(70)}, "is nested more than 64 levels"),
        ({"rows": ROWS, "mean": math.nan}, "is not JSON"),
        ({"rows": ROWS, "half": "\ud83d"}, "is not JSON"),
    ],
    ids=["size", "depth", "nan", "half-a-pair"],
)
async def test_large_arguments_past_a_limit_are_refused_with_the_cause(world, verbatim, gateway, arguments, words):
    hosted = await verbatim(listed("a"))
    await start(world, granting("*"))
    reply = await (await gateway.post("/gateway/mcp", headers=HEADERS, json=call_of(arguments))).json()
    assert (reply["id"], reply["result"]["isError"], hosted.calls) == (7, True, [])
    assert reply["result"]["content"][0]["text"].startswith(f"Invalid: the tool's arguments {words}")


async def test_a_large_body_that_is_no_call_is_refused(world, gateway):
    await start(world, granting("*"))
    cut_off = await gateway.post("/gateway/mcp", headers=HEADERS, data=dump(call_of({"rows": ROWS}))[:-9])
    assert (cut_off.status, "the body is not JSON" in (await cut_off.json())["message"]) == (400, True)
    latin = dump(call_of({"text": "é" * 2 * SMALL})).encode("latin-1")
    assert (await gateway.post("/gateway/mcp", headers=HEADERS, data=latin)).status == 400
    assert (await gateway.post("/gateway/mcp", headers=HEADERS, json=ROWS)).status == 400
    for arguments in (ROWS, "x" * 2 * SMALL):
        reply = await (await gateway.post("/gateway/mcp", headers=HEADERS, json=call_of(arguments))).json()
        assert reply["error"]["code"] == -32602


async def test_a_client_that_does_not_read_holds_room_until_it_is_cut_off(
    world, verbatim, gateway, reply_memory, monkeypatch
):
    monkeypatch.setattr(bodies, "SILENCE", 2)
    await verbatim(listed("a"), lambda _: {"result": {"structuredContent": "x" * 8_000_000}})
    await start(world, granting("*"))
    async with gateway.post("/gateway/mcp", headers=HEADERS, json=call_of({})) as response:
        assert 8_000_000 < reply_memory.held < 8_001_000
        await until(lambda: not reply_memory.held)
        with pytest.raises(ClientPayloadError):
            await response.read()


async def test_a_call_whose_caller_hangs_up_gives_back_its_room(world, host, gateway, runner, reply_memory):
    hosted = await host()
    await start(world, granting("*"))
    body = call_of({"seconds": 0.2, "text": "x" * 2**20}, "kit__sleep")
    call = asyncio.ensure_future(gateway.post("/gateway/mcp", headers=HEADERS, json=body))
    await until(lambda: hosted.app.calls)
    call.cancel()
    await until(lambda: runner.is_idle)
    assert (reply_memory.held, await world.find(Call)) == (0, [])
    assert [entry.error for entry in await world.journal("c") if entry.kind == "tool"] == [None]


@pytest.mark.parametrize(("second", "is_made"), [("other", True), ("path", False)])
async def test_an_approved_call_is_not_made_if_its_arguments_repeat_a_key(world, verbatim, gateway, second, is_made):
    hosted = await verbatim(listed("a"), lambda _: {"result": {}})
    await start(world, {"tools": [{"server": "kit", "approve": ["a"]}]})
    body = dump(call_of({"path": "/a", "rows": ROWS, "SECOND": "/b"})).replace("SECOND", second)
    call = asyncio.ensure_future(gateway.post("/gateway/mcp", headers=HEADERS, data=body))
    await until_it_asks(world, 1)
    await world.kernel.run(decisions.decide, NAMESPACE, "c", "on-call", approve=True)
    assert ("repeat a key" in await (await call).text()) != is_made
    assert bool(hosted.calls) == is_made

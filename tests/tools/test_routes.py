"""`/gateway/mcp`, through the SDK's client, and `/gateway/capabilities`."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from procfab.gateway.models.provider import Providers
from procfab.gateway.models.routes import ModelRoutes
from procfab.gateway.tools import runner as runner_module
from procfab.gateway.tools.routes import ToolRoutes
from procfab.kernel import decisions
from procfab.model import kinds
from procfab.model.records import Call
from procfab.server import workers
from tests.support.world import NAMESPACE, RESIDENT, hang
from tests.tools.rig import granting, until

PODS_TOKEN = {"Authorization": "Bearer pod"}
TWO_SERVERS = {"tools": [{"server": "kit", "allow": ["echo", "h*"]}, {"server": "other", "allow": ["add"]}]}


async def hangs(ctx, input):
    await hang()


@pytest.fixture
async def gateway(world, admin, servers, runner):
    """The token "pod" stands for the world's first pod."""
    callers = []

    async def identify(token):
        if token != "pod":
            raise workers.Unknown("no pod's token")
        callers.extend(pod.caller for pod in world.pods.values())
        return callers[0]

    app = web.Application(middlewares=[workers._errors])
    models = ModelRoutes(world.kernel, None, admin.catalogue, Providers(), identify)
    models.mount(app)
    ToolRoutes(world.kernel, servers, runner, identify, models.capabilities).mount(app)
    async with TestClient(TestServer(app, handler_cancellation=True)) as client:
        yield client


@asynccontextmanager
async def connected(gateway, mode="auto"):
    async with httpx2.AsyncClient(headers=PODS_TOKEN, trust_env=False, timeout=60) as http:
        streams = streamable_http_client(str(gateway.make_url("/gateway/mcp")), http_client=http)
        async with Client(streams, mode=mode, cache=None) as client:
            yield client


async def start(world, capabilities, **spec):
    await world.contract("c", hangs, capabilities=capabilities, **spec)
    await world.start("c")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_it_offers_just_the_granted_tools_and_meters_their_calls(world, host, gateway, mode):
    await host(), await host("other"), await host("third")
    await start(world, TWO_SERVERS)
    async with connected(gateway, mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        result = await client.call_tool("other__add", {"a": 1, "b": 2})
    assert list(tools) == ["kit__echo", "kit__hold", "kit__headers", "other__add"]
    assert tools["kit__echo"].input_schema["properties"] == {"text": {"type": "string"}}
    assert (result.structured_content, (await world.status("c")).usage.tool_calls) == ({"sum": 3}, 1)
    assert [entry.detail for entry in await world.journal("c") if entry.kind == "tool"] == ["other/add"]


async def test_the_pods_token_never_reaches_a_server(world, host, gateway):
    await host()
    await start(world, granting("*"))
    async with connected(gateway) as client:
        assert "authorization" not in (await client.call_tool("kit__headers", {})).structured_content


async def test_a_server_that_is_down_hides_only_its_own_tools(world, host, gateway):
    down, _ = await host(), await host("other")
    await down.stop()
    await start(world, TWO_SERVERS)
    async with connected(gateway) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["other__add"]
        result = await client.call_tool("kit__echo", {})
    assert result.is_error
    assert result.content[0].text.startswith('ToolError: ToolServer "kit" cannot be reached')
    capabilities = await (await gateway.get("/gateway/capabilities", headers=PODS_TOKEN)).json()
    assert [tool["name"] for tool in capabilities["tools"]] == ["add"]
    assert [error["server"] for error in capabilities["toolErrors"]] == ["kit"]


@pytest.mark.parametrize("name", ["kit__add", "other__echo", "echo", "__"])
async def test_a_tool_that_is_not_granted_is_refused_and_journalled(world, host, gateway, name):
    hosts = [await host(), await host("other")]
    await start(world, TWO_SERVERS)
    async with connected(gateway) as client:
        result = await client.call_tool(name, {})
    assert result.is_error
    assert [entry.error for entry in await world.journal("c") if entry.kind == "tool"] == [result.content[0].text]
    assert (result.content[0].text[:7], [hosted.app.calls for hosted in hosts]) == ("Denied:", [[], []])


async def test_a_call_past_the_budget_ends_the_request_and_fences_the_pod(world, host, gateway):
    hosted = await host()
    await start(world, granting("*"), constraints={"budget": {"toolCalls": 1}})
    async with connected(gateway) as client:
        await client.call_tool("kit__echo", {})
        assert (await client.call_tool("kit__echo", {})).content[0].text.startswith("BudgetExceeded")
    assert ((await world.status("c")).reason, hosted.app.calls) == ("BudgetExceeded", ["echo"])
    assert (await gateway.post("/gateway/mcp", headers=PODS_TOKEN, json={})).status == 410


async def test_a_pod_between_turns_may_call_nothing(world, host, gateway):
    async def answers(ctx, input):
        return "done"

    hosted = await host()
    await world.contract("c", answers, capabilities=granting("*"))
    await world.start("c", input={}, **RESIDENT)
    async with connected(gateway) as client:
        assert "only during a turn" in (await client.call_tool("kit__echo", {})).content[0].text
    assert hosted.app.calls == []


async def test_a_call_is_seen_through_when_its_caller_hangs_up(world, host, gateway):
    hosted = await host()
    await start(world, granting("*"))
    async with connected(gateway) as client:
        call = asyncio.create_task(client.call_tool("kit__hold", {}))
        await until(lambda: hosted.app.calls)
        call.cancel()
        await asyncio.wait([call])
    hosted.app.released.set()
    while await world.find(Call):
        await world.settle()
    assert [entry.error for entry in await world.journal("c") if entry.kind == "tool"] == [None]


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "status"),
    [
        ("POST", "mcp", {}, "{}", 401),
        ("GET", "capabilities", {}, None, 401),
        ("GET", "mcp", PODS_TOKEN, None, 405),
        ("POST", "mcp", PODS_TOKEN, "{not json", 400),
        ("POST", "mcp/", PODS_TOKEN, "", 400),
    ],
)
async def test_a_bad_request_is_refused(world, gateway, method, path, headers, body, status):
    await start(world, granting("*"))
    headers = headers | {"Accept": "application/json", "Content-Type": "application/json"}
    assert (await gateway.request(method, f"/gateway/{path}", headers=headers, data=body)).status == status


async def test_capabilities_describe_all_that_the_contract_grants(world, host, gateway, admin):
    await host()
    for name in ("fast", "smart"):
        url = "http://127.0.0.1/v1"
        admin.list(name, kinds.MODEL_ENDPOINT, api="OpenAI", baseURL=url, model=f"{name}-1", contextWindow=8000)
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": [], "namespaces": ["web"]}]
    await world.contract("helper", hangs, context={"inputSchema": {"type": "object"}})
    more = {"models": ["fast", "smart"], "kubernetes": rules, "specialists": ["dba"]}
    await world.contract("c", hangs, delegates=["helper"], capabilities=granting("echo", **more))
    await world.start("c", model="smart")
    got = await (await gateway.get("/gateway/capabilities", headers=PODS_TOKEN)).json()
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    expected = {
        "models": [
            {"name": name, "api": "OpenAI", "model": f"{name}-1", "contextWindow": 8000, "maxOutputTokens": None}
            | {"dialect": "Auto"}
            for name in ("smart", "fast")
        ],
        "fallbackModels": [],
        "agent": {"parameters": {}, "without": [], "patience": 300},
        "tools": [{"server": "kit", "name": "echo", "description": "Returns the text.", "inputSchema": schema}],
        "toolErrors": [],
        "delegates": [{"name": "helper", "task": "helper", "inputSchema": {"type": "object"}}],
        "specialists": [{"name": "dba", "task": None, "inputSchema": None}],
        "kubernetes": rules,
        "escalate": True,
    }
    assert got == expected


@pytest.fixture
async def guarded(world, host, gateway, monkeypatch):
    """A call that waits for approval."""
    monkeypatch.setattr(runner_module, "_ASK_AGAIN", 0.01)
    monkeypatch.setattr(runner_module, "CALLS_PER_SERVER", 1)
    await host()
    await start(world, {"tools": [{"server": "kit", "allow": ["add"], "approve": ["echo"]}]})

    async def call():
        async with connected(gateway) as client:
            return await client.call_tool("kit__echo", {"text": "hello"})

    task = asyncio.create_task(call())
    await until_it_asks(world, 1)
    yield task
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def until_it_asks(world, count):
    async with asyncio.timeout(20):
        while len(await world.kernel.run(decisions.pending, NAMESPACE)) != count:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(("approve", "heard"), [(True, "hello"), (False, "Denied: the call was denied by on-call")])
async def test_a_guarded_call_stays_on_the_line_until_a_person_decides(world, guarded, approve, heard):
    (question,) = await world.kernel.run(decisions.pending, NAMESPACE)
    assert (question["subject"]["arguments"], guarded.done()) == ({"text": "hello"}, False)
    await world.kernel.run(decisions.decide, NAMESPACE, "c", "on-call", approve=approve)
    assert ((await guarded).content[0].text, await world.find(Call)) == (heard, [])


async def test_a_call_that_waits_for_a_person_holds_up_no_other(gateway, guarded):
    async with connected(gateway) as client, asyncio.timeout(20):
        assert (await client.call_tool("kit__add", {"a": 1, "b": 2})).structured_content == {"sum": 3}


@pytest.mark.parametrize("loss", ["hangs up", "loses its pod"])
async def test_nobody_is_asked_to_approve_a_call_whose_caller_has_gone(world, guarded, loss):
    guarded.cancel() if loss == "hangs up" else await world.lose_pod("c")
    await until_it_asks(world, 0)
    assert await world.find(Call) == []
    assert "before it was made" in next(entry.error for entry in await world.journal("c") if entry.kind == "tool")

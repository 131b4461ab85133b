"""`/gateway/mcp`, through the SDK's client, and `/gateway/capabilities`."""

import asyncio
import re
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from procfab.gateway.tools import endpoint
from procfab.gateway.tools import runner as runner_module
from procfab.kernel.commands import decisions
from procfab.model import kinds
from procfab.model.records import Call
from tests.support.world import NAMESPACE, RESIDENT, hang
from tests.tools.rig import granting, listed, until

PODS_TOKEN = {"Authorization": "Bearer pod"}
TWO_SERVERS = {"tools": [{"server": "kit", "allow": ["echo", "h*"]}, {"server": "other", "allow": ["add"]}]}


async def hangs(ctx, input):
    await hang()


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
        await world.catch_up()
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
        "toolInstructions": [],
        "toolErrors": [],
        "delegates": [{"name": "helper", "task": "helper", "inputSchema": {"type": "object"}}],
        "specialists": [{"name": "dba", "task": None, "inputSchema": None}],
        "kubernetes": rules,
        "escalate": True,
    }
    assert got == expected


async def test_capabilities_keep_one_order_and_the_tools_own_schemas(world, verbatim, gateway):
    either = {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    await verbatim([*listed("c", "a"), {"name": "b.b", "inputSchema": either}]), await verbatim(listed("z"), name="zoo")
    await start(world, {"tools": [{"server": server, "allow": ["*"]} for server in ("zoo", "kit")]})
    tools = (await (await gateway.get("/gateway/capabilities", headers=PODS_TOKEN)).json())["tools"]
    assert ([tool["name"] for tool in tools], tools[2]["inputSchema"]) == (["z", "a", "b.b", "c"], either)


@pytest.mark.parametrize(("mode", "modern"), [("auto", False), ("legacy", True)])
async def test_the_instructions_of_servers_with_a_granted_tool_are_passed_on(
    world, verbatim, gateway, admin, mode, modern
):
    admin.secrets["kit"] = "the-secret"
    keyed = {"credential": {"name": "kit", "key": "key"}}
    await verbatim(listed("a"), spec=keyed, modern=modern, instructions="Search first. Your key is the-secret.")
    await verbatim(listed("b"), name="ungranted", instructions="Never seen.")
    await verbatim(listed("a"), name="blank", instructions=" ")
    await verbatim(listed("a"), name="wordy", instructions="x" * 9000)
    await start(world, {"tools": [{"server": name, "allow": ["a"]} for name in ("kit", "ungranted", "blank", "wordy")]})
    got = await (await gateway.get("/gateway/capabilities", headers=PODS_TOKEN)).json()
    first, second = "Search first. Your key is ***.", "x" * 7999 + "…"
    assert got["toolInstructions"] == [{"server": "kit", "text": first}, {"server": "wordy", "text": second}]
    async with connected(gateway, mode) as client:
        assert client.instructions == f'About the tools of "kit":\n{first}\n\nAbout the tools of "wordy":\n{second}'


async def test_a_silent_server_does_not_hold_up_the_handshake(world, host, gateway, monkeypatch):
    monkeypatch.setattr(endpoint, "_INSTRUCTIONS_WITHIN", 0.01)
    monkeypatch.setattr("procfab.gateway.tools.servers._LIST_WITHIN", 600)
    (await host()).app = lambda *_: asyncio.Event().wait()
    await start(world, granting("*"))
    async with connected(gateway) as client:
        assert client.instructions is None


@pytest.mark.parametrize("server", ["kit", "kit.example.com", "k" * 63])
async def test_every_name_is_one_that_providers_take_and_calls_its_own_tool(world, verbatim, gateway, server):
    own = ["notes.add", "notes_add", "notes/add", "größe", "a" * 60, "a" * 60 + "b", "_x", "get_0123abcd"]
    hosted = await verbatim(listed(*own), name=server)
    await start(world, granting("*", server=server))
    async with connected(gateway) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        for name in (*names, *(f"{server}__{tool}" for tool in own)):
            assert not (await client.call_tool(name, {})).is_error
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert [call["name"] for call in hosted.calls] == own * 2


async def test_an_alias_is_checked_under_the_tools_own_name(world, verbatim, gateway):
    hosted = await verbatim(listed("notes.add"))
    await start(world, {"tools": [{"server": "kit", "allow": ["*"], "approve": ["notes.add"]}]})
    async with connected(gateway) as client:
        call = asyncio.create_task(client.call_tool((await client.list_tools()).tools[0].name, {}))
        await until_it_asks(world, 1)
        await world.kernel.run(decisions.decide, NAMESPACE, "c", "on-call", approve=False)
        assert ((await call).content[0].text[:7], hosted.calls) == ("Denied:", [])


async def test_an_alias_of_a_server_that_is_down_fails_with_the_cause(world, host, gateway):
    await (await host()).stop()
    await start(world, granting("notes.*"))
    async with connected(gateway) as client:
        result = await client.call_tool("kit__notes_add_0123abcd", {})
    assert result.content[0].text.startswith('ToolError: ToolServer "kit" cannot be reached')


async def test_a_schema_that_providers_refuse_is_wrapped_and_its_arguments_unwrapped(world, verbatim, gateway):
    either = {"name": "either", "inputSchema": {"anyOf": [{"required": ["id"]}, {"required": ["url"]}]}}
    hosted = await verbatim([either, {"name": "bare", "inputSchema": {"type": "object"}}])
    await start(world, granting("*"))
    async with connected(gateway) as client:
        wrapped, bare = (tool.input_schema for tool in (await client.list_tools()).tools)
        for name, arguments in [
            ("either", {"input": {"id": 1}}),
            ("either", {"id": 2}),
            ("bare", {"input": {"id": 3}}),
        ]:
            await client.call_tool(f"kit__{name}", arguments)
        refused = await client.call_tool("kit__either", {"input": 4})
    assert (list(wrapped["properties"]), "anyOf" in wrapped, bare["properties"]) == (["input"], False, {})
    assert [call["arguments"] for call in hosted.calls] == [{"id": 1}, {"id": 2}, {"input": {"id": 3}}]
    assert refused.content[0].text.startswith("Invalid: arguments")


@pytest.mark.parametrize(("mode", "structured"), [("auto", [1, 2]), ("legacy", {"result": [1, 2]})])
async def test_a_structured_result_that_is_no_object_reaches_any_client(world, verbatim, gateway, mode, structured):
    await verbatim(listed("a"), lambda _: {"result": {"structuredContent": [1, 2]}})
    await start(world, granting("*"))
    async with connected(gateway, mode) as client:
        assert (await client.call_tool("kit__a", {})).structured_content == structured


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
        while len(await world.decisions()) != count:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(("approve", "heard"), [(True, "hello"), (False, "Denied: the call was denied by on-call")])
async def test_a_guarded_call_stays_on_the_line_until_a_person_decides(world, guarded, approve, heard):
    (question,) = await world.decisions()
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

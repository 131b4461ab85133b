"""What a console reads, over HTTP."""

from contextlib import asynccontextmanager

import pytest

from procfab.api import access, streams
from procfab.api.overview import RunList
from procfab.api.quotas import QuotaList
from procfab.model import kinds
from procfab.services import feeds
from tests.support.feeds import viewing
from tests.support.handlers import echo
from tests.support.world import NAMESPACE

MESSAGES = "processes/chat/messages"
STREAMS = ["events", "processes/chat/timeline"]
BOB, POWERLESS = ({"headers": {"Authorization": f"Bearer {user}"}} for user in ("bob", "powerless"))


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(feeds, "PACE", 0.005)


@pytest.fixture
def follow(http):
    @asynccontextmanager
    async def follow(path, **options):
        async with http.get(f"/v1/namespaces/{NAMESPACE}/{path}", **options) as response:
            assert (response.status, response.content_type) == (200, "text/event-stream")
            async with viewing(response.content.iter_any()) as viewer:
                yield viewer

    return follow


@pytest.fixture
def grant(kubernetes):
    """To `powerless`."""

    def grant(resource, *verbs, **more):
        rule = {"apiGroups": ["procfab.dev"], "resources": [resource], "verbs": list(verbs), **more}
        kubernetes.put("Role", NAMESPACE, resource, rules=[rule])
        reference, subject = {"kind": "Role", "name": resource}, {"kind": "User", "name": "powerless"}
        kubernetes.put("RoleBinding", NAMESPACE, resource, roleRef=reference, subjects=[subject])

    return grant


@pytest.fixture
def items(call):
    async def items(path, **options):
        status, body = await call("GET", path, **options)
        assert status == 200, body
        return body["items"]

    return items


async def asks(ctx, input):
    return await ctx.escalate(f"May I {input}?")


async def test_runs_are_paged_and_searched_and_say_who_started_them(world, call, items, resident):
    await resident(echo)
    for name in ("one", "two"):
        world.now += 0.25
        await call("POST", f"contracts/chat/runs?name={name}", json=1, **BOB)
    _, first = await call("GET", "runs?limit=2")
    _, second = await call("GET", "runs", params={"after": first["next"]})

    pages = [RunList.model_validate(page) for page in (first, second)]
    assert [[run.name for run in page.items] for page in pages] == [["two", "one"], ["chat"]]
    assert (pages[0].items[0].created_by, pages[1].next) == ("bob", None)
    assert [run["name"] for run in await items("runs?search=TW&state=succeeded&contract=chat")] == ["two"]
    assert await items("runs", params={"search": "'\0%"}) == []
    assert (await call("GET", "runs?state=Running"))[0] == 400


async def test_the_streams_show_a_message_that_waits_for_a_person(world, call, follow, resident):
    await resident(asks)
    async with follow("events") as runs, follow("processes/chat/timeline") as whole:
        _, request = await call("POST", MESSAGES, json="go")
        await world.catch_up()
        await runs.until(lambda: runs.open == 1 and runs.rows.get("chat", {}).get("waiting") == 1)
        await whole.until(lambda: whole.kinds("chat") == ["person"])
    async with follow(f"processes/chat/timeline?request={request['id']}") as one:
        assert [one.rows["chat"][key] for key in ("phase", "reason", "waiting")] == ["Running", "AwaitingDecision", 1]
        await call("POST", "processes/chat/approve")
        await world.catch_up()
        await one.until(lambda: one.rows["chat"]["phase"] == "Succeeded")
    for path in ("nobody/timeline", "chat/timeline?request=none", f"nobody/timeline?request={request['id']}"):
        assert (await call("GET", f"processes/{path}"))[0] == 404


@pytest.mark.parametrize("path", STREAMS)
async def test_a_stream_ends_when_its_right_is_taken_away(monkeypatch, kubernetes, call, follow, grant, resident, path):
    monkeypatch.setattr(access, "TRUSTED_FOR", 0)
    monkeypatch.setattr(streams, "RECHECK_EVERY", 0)
    monkeypatch.setattr(streams, "KEEP_ALIVE", 0.01)
    await resident(echo)
    grant("agentprocesses", "get", "list")
    async with follow(path, **POWERLESS) as viewer:
        kubernetes.discard("RoleBinding", NAMESPACE, "agentprocesses")
        await viewer.ended()
    assert (await call("GET", path, **POWERLESS))[0] == 403


async def test_a_quiet_stream_has_comments_until_its_time_is_up(monkeypatch, http):
    monkeypatch.setattr(streams, "KEEP_ALIVE", 0.01)
    async with http.get(f"/v1/namespaces/{NAMESPACE}/events") as response:
        await response.content.readuntil(b": still here\n\n")
        monkeypatch.setattr(streams, "LIFETIME", 0)
        assert b"event" not in await response.read()


async def test_values_are_listed_up_to_a_size(world, call, items, resident):
    await resident(echo)
    inputs = [None, {"a": 1.0}, "x" * (2**16 - 2), "x" * (2**16 - 1)]
    for input in inputs:
        await call("POST", MESSAGES, **{"json": input} if input else {})
        await world.catch_up()
    found = await items("processes/chat/requests?values=true&order=newest")

    assert [each["inputBytes"] for each in found] == [2**16 + 1, 2**16, 9, 4]
    for slot in ("input", "result"):
        assert [each.get(slot, ...) for each in found] == [..., *inputs[2::-1]]
    assert not any({"input", "result"} & each.keys() for each in await items("processes/chat/requests"))


@pytest.mark.parametrize(("recording", "for_a_debugger"), [("Full", ["ann's", "bob's"]), ("Metadata", [None, "bob's"])])
async def test_an_input_is_for_its_sender_and_for_readers_of_the_transcript(
    world, call, items, grant, resident, recording, for_a_debugger
):
    await resident(lambda ctx, input: "done", recording=recording)
    for input, caller in (("ann's", {}), ("bob's", BOB)):
        await call("POST", MESSAGES, json=input, **caller)
        await world.catch_up()
    grant("agentprocesses", "get")

    for caller, expected in ((BOB, for_a_debugger), (POWERLESS, [None, None])):
        found = await items("processes/chat/requests?values=true", **caller)
        assert [(each.get("input"), each["result"]) for each in found] == [(input, "done") for input in expected]


async def test_capabilities_are_those_that_the_request_ran_under(world, call, grant, resident):
    async def shown(query="", **options):
        status, body = await call("GET", f"processes/chat/capabilities{query}", **options)
        return (body["isCurrent"], body["capabilities"]) if status == 200 else status

    await resident(echo, capabilities={"models": ["old"]})
    assert await shown() == (True, {"models": ["old"]})
    _, first = await call("POST", MESSAGES)
    await world.catch_up()
    await world.contract("chat", echo, capabilities={"models": ["new"]})
    assert await shown() == (False, {"models": ["old"]})
    await call("POST", MESSAGES)
    await world.catch_up()
    assert [await shown(), await shown(f"?request={first['id']}"), await shown("?request=none")] == [
        *((True, {"models": ["new"]}), (False, {"models": ["old"]}), 404)
    ]
    grant("agentprocesses", "get")
    assert await shown(**POWERLESS) == 403
    grant("taskcontracts", "get", resourceNames=["chat"])
    assert await shown(**POWERLESS) == (True, {"models": ["new"]})


async def test_a_contract_says_what_it_may_reach_and_spend(world, kubernetes, cache, items, resident):
    await resident(echo, capabilities={"models": ["gpt"]}, constraints={"budget": {"usd": 0.5}})
    status = {"reach": ["helper"], "warnings": ["a grant matches no tool"]}
    cache.put(kinds.CONTRACT, kubernetes.put("TaskContract", NAMESPACE, "chat", status=status))
    (contract,) = await items("contracts")

    assert contract.items() >= (status | {"models": ["gpt"]}).items()
    assert contract["limits"].items() >= {"usd": "0.5", "deadline": world.kernel.settings.defaults.deadline}.items()


async def test_quotas_are_listed_with_their_use(kubernetes, cache, call, grant):
    spent, spec = {"tokens": 7, "usd": "2"}, {"monthly": {"usd": 2}, "storage": "1Gi"}
    status = {"used": {"monthly": spent, "daily": spent, "processes": 1}, "exhausted": ["monthly.usd"]}
    for name in ("used", "new"):
        cache.put(kinds.QUOTA, kubernetes.add("AgentQuota", NAMESPACE, name, spec=spec))
    cache.put(kinds.QUOTA, kubernetes.put("AgentQuota", NAMESPACE, "used", status=status))
    _, body = await call("GET", "quotas")

    QuotaList.model_validate(body)
    assert body["items"] == [{"name": "new", "spec": spec}, {"name": "used", "spec": spec, **status}]
    grant("agentprocesses", "list")
    assert (await call("GET", "quotas", **POWERLESS))[0] == 403


@pytest.mark.parametrize("state", ["open", "decided"])
async def test_decisions_are_paged_from_either_end_and_fetched_by_id(world, call, items, resident, state):
    await resident(asks)
    for number in range(5):
        await call("POST", f"contracts/chat/runs?name=run{number}", json=number, **BOB)
        if state == "decided":
            await call("POST", f"processes/run{number}/approve")
        world.now += number % 2
    oldest, newest, page = await items(f"decisions?state={state}"), [], {"next": ""}
    while "next" in page:
        _, page = await call("GET", f"decisions?state={state}&order=newest&limit=2&after={page['next']}")
        newest += page["items"]

    assert newest[::-1] == oldest and sorted(each["root"] for each in oldest) == [f"run{n}" for n in range(5)]
    assert oldest[0].get("requestedBy") == {"open": "bob"}.get(state)
    for each in ("open", "decided"):
        assert await items(f"decisions?state={each}&id={oldest[3]['id']}") == oldest[3:4] * (each == state)


async def test_one_request_is_listed_by_its_id(call, items, resident):
    await resident(echo)
    first, _ = [(await call("POST", MESSAGES, json=number))[1] for number in (1, 2)]

    assert [each["input"] for each in await items(f"processes/chat/requests?id={first['id']}&values=true")] == [1]
    assert (await call("GET", "processes/chat/requests?id=none"))[0] == 404

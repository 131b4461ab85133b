"""The list of runs, their changes, and timelines."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest

from procfab.kernel.calls import model_calls, tool_calls
from procfab.kernel.commands import decisions
from procfab.kernel.commands import processes as commands
from procfab.kernel.lifecycle import children
from procfab.kernel.query import ledgers, reports, runs, values
from procfab.kernel.txn.notifications import Notification, Topic
from procfab.model.process import ProcessSpec
from procfab.model.records import Call, Decision, Process, Request, Role, Verdict
from procfab.model.spend import Quote, Tokens
from procfab.rules.runs import RunState
from procfab.services import feeds, overview, timelines
from tests.support.costs import costs
from tests.support.feeds import backend_of, changes, listed, timeline
from tests.support.handlers import broken, count, echo, nap, stuck
from tests.support.models import caller_of
from tests.support.world import NAMESPACE, RESIDENT, hang

QUOTE = Quote("gpt", None, 100, 100, 100, False)


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(feeds, "PACE", 0.005)
    monkeypatch.setattr(overview, "_AFTER_A_RESYNC", 0)


@pytest.fixture
def backend(world):
    return backend_of(world.kernel)


@pytest.fixture
def rows(world, backend):
    async def rows(name, request=None):
        async with timeline(backend, await world.process(name), request) as viewer:
            return viewer.rows

    return rows


def spans(row):
    return [(kind, start - row["start"]) for kind, start in row["spans"]]


async def asks(ctx, input):
    return await ctx.escalate("May I?")


async def spawns(ctx, input):
    return await (await ctx.spawn(*input)).result()


async def approve(world, name):
    await world.kernel.run(decisions.decide, NAMESPACE, name, "ann", approve=True)
    await world.catch_up()


async def add_children(world, parents, each):
    """They have no objects yet, and so no pods."""

    def spawn(work, id):
        request = work.request(children.first_request(work.process(id)))
        request.version = work.request(request.root).version
        return [children.create(work, request, Role.CHILD, ProcessSpec(contract="stuck"), b"0") for _ in range(each)]

    return [child for parent in parents for child in await world.kernel.run(spawn, parent.id)]


async def test_spans_say_where_the_time_went(world, rows):
    go_on = asyncio.Event()

    async def busy(ctx, input):
        await hang(go_on)
        await ctx.call_tool("git", "create_issue", {})
        await (await ctx.spawn("nap", "7s")).result()
        await ctx.sleep("8s")
        await ctx.escalate("Done?")

    await world.contract("nap", nap)
    grant = {"models": ["gpt"], "tools": [{"server": "git", "allow": ["*"], "approve": ["*"]}]}
    await world.contract("busy", busy, delegates=["nap"], capabilities=grant)
    world.quota = 0
    await world.start("busy")
    world.now += 1
    world.quota = None
    await world.catch_up()
    world.now += 2
    for id in ("first", "second"):
        await world.kernel.run(model_calls.reserve, await caller_of(world, "busy"), id, QUOTE)
    for id in ("first", "second"):
        world.now += 1.5
        await world.kernel.run(model_calls.settle, id, Tokens(input=10), QUOTE, "", None)
    world.now += 4
    go_on.set()
    await world.catch_up()
    await world.wait("5s")
    await approve(world, "busy")
    (call,) = await world.find(Call)
    await world.wait("6s")
    await world.kernel.run(tool_calls.claim, call.id)
    await world.kernel.run(tool_calls.finish, call.id, tool_calls.Result(b'{"content":[]}', is_error=False))
    await world.catch_up()
    await world.wait("24s")
    await approve(world, "busy")

    top, child = (await rows("busy")).values()
    assert spans(top) == [
        *(("queued", 0), ("working", 1), ("model", 3), ("working", 6), ("person", 10)),
        *(("tool", 15), ("children", 21), ("waiting", 28), ("person", 36)),
    ]
    assert (top["end"] - top["start"], top["tokens"], top["phase"]) == (45, 20, "Succeeded")
    assert (child["parent"], child["role"], child["start"] - top["start"]) == ("busy", "child", 21)
    assert spans(child) == [("waiting", 0)]


async def test_a_child_is_queued_behind_its_siblings_and_then_starts(world, rows):
    await world.contract("stuck", stuck, constraints={"maxParallel": 1})
    await world.start("stuck")
    first, second = await add_children(world, [await world.process("stuck")], 2)
    world.now += 3
    await world.kernel.run(commands.terminate, first.id, "ann")
    found = await rows("stuck")
    assert [spans(found[each.name]) for each in (first, second)] == [
        [("starting", 0)],
        [("queued", 0), ("starting", 3)],
    ]


async def test_a_review_is_spent_on_children_and_a_backoff_on_waiting(world, rows):
    await world.contract("stuck", stuck)
    await world.contract("echo", echo, success={"review": {"contract": "stuck"}})
    await world.contract("broken", broken, failure={"retries": 1})
    for name, kind in (("echo", "children"), ("broken", "waiting")):
        await world.start(name)
        assert spans((await rows(name))[name]) == [(kind, 0)]
    assert [row["role"] for row in (await rows("echo")).values()] == ["own", "reviewer"]


async def test_a_resident_is_idle_between_requests_and_each_has_its_own_timeline(world, rows):
    await world.contract("nap", nap)
    await world.contract("chat", spawns, delegates=["nap"], constraints={"budget": {"tokens": 50, "usd": "0.5"}})
    await world.start("chat", **RESIDENT)
    first = await world.send("chat", ["nap", "2s"])
    await world.wait("5s")
    second, third = await world.send("chat", ["nap", "4s"], ["nap", "1s"])
    await world.wait("10s")

    whole, *below = (await rows("chat")).values()
    assert spans(whole) == [("children", 0), ("idle", 2), ("children", 5), ("idle", 10)]
    assert (whole["phase"], len(below), "budget" in whole, "end" in whole) == ("Idle", 3, False, False)
    top, child = (await rows("chat", third)).values()
    assert (spans(top), top["end"] - top["start"], child) == ([("queued", 0), ("children", 4)], 5, below[2])
    assert (top["phase"], top["budget"]) == ("Succeeded", {"tokens": 50, "usd": "0.5"})
    assert [list(await rows("chat", id))[1:] for id in (first, second)] == [[row["name"]] for row in below[:2]]


async def test_requests_that_overlap_each_tell_their_own_story(world, rows):
    async def chat(ctx, input):
        if input == "hang":
            await hang()
        raise ValueError("no good")

    await world.contract("chat", chat, failure={"escalate": True})
    await world.start("chat", **RESIDENT)
    failed = await world.send("chat", "fail")
    await world.wait("2s")
    busy = await world.send("chat", "hang")

    found = [(await rows("chat", id))["chat"] for id in (failed, busy, None)]
    assert [(row["reason"], row["waiting"], spans(row)) for row in found] == [
        ("AwaitingDecision", 1, [("person", 0)]),
        ("Working", 0, [("working", 0)]),
        ("Working", 1, [("person", 0), ("working", 2)]),
    ]


async def test_work_of_an_earlier_release_has_no_spans(world, rows):
    await world.contract("nap", nap)
    await world.start("nap", input="1s")
    await world.wait("2s")
    await world.kernel.run(lambda work: work.tx.set_all(Request, {"spans": None}))
    assert (await rows("nap"))["nap"]["spans"] == []


async def test_a_timeline_follows_its_family_until_that_is_deleted(world, backend):
    await world.contract("asks", asks)
    await world.contract("middle", spawns, delegates=["asks"])
    await world.contract("top", spawns, delegates=["middle"])
    await world.start("top", **RESIDENT)
    async with timeline(backend, await world.process("top")) as viewer:
        assert (viewer.kinds("top"), viewer.ready) == (["idle"], {"now": world.now, "truncated": False})
        await world.start("stranger", "asks")
        await world.send("top", ["middle", ["asks"]])
        await viewer.until(lambda: [row["waiting"] for row in viewer.rows.values()] == [0, 0, 1])
        await approve(world, list(viewer.rows)[2])
        await viewer.until(lambda: [row["phase"] for row in viewer.rows.values()] == ["Idle", *["Succeeded"] * 2])
        await world.delete("top")
        await viewer.ended()
        assert "top" not in viewer.rows


async def test_a_model_call_shows_at_once_and_writes_no_status(world, backend):
    await world.contract("stuck", stuck, capabilities={"models": ["gpt"]})
    await world.start("stuck")
    before = await world.process("stuck")
    async with timeline(backend, before) as viewer:
        world.now += 1
        await world.kernel.run(model_calls.reserve, await caller_of(world, "stuck"), "call", QUOTE)
        await viewer.until(lambda: viewer.kinds("stuck") == ["working", "model"])
    assert (await world.process("stuck")).revision == before.revision


@pytest.mark.parametrize("shape", [(23,), (7, 3), (2, 25), (2, 2, 2, 2)])
async def test_any_family_is_read_whole_in_pages_before_and_after_it_grows(world, backend, monkeypatch, shape):
    monkeypatch.setattr(timelines, "_PAGE", 4)
    await world.contract("stuck", stuck)
    await world.start("stuck")
    family = level = [await world.process("stuck")]
    for each in shape:
        family = family + (level := await add_children(world, level, each))
    async with timeline(backend, family[0]) as viewer:
        assert viewer.rows.keys() == {each.name for each in family}
        family += await add_children(world, family[:9], 5)
        await viewer.until(lambda: viewer.rows.keys() == {each.name for each in family})
        assert all(viewer.rows[each.name]["position"] == each.position for each in family)


async def test_a_timeline_says_when_it_is_cut_short(world, backend, monkeypatch):
    monkeypatch.setattr(timelines, "MAX_ROWS", 4)
    monkeypatch.setattr(timelines, "MAX_ROWS_OF_A_NAMESPACE", 6)
    await world.contract("stuck", stuck)
    await world.start("stuck")
    root = await world.process("stuck")
    first, *_ = await add_children(world, [root], 3)
    async with timeline(backend, root) as viewer:
        assert not viewer.ready["truncated"]
        await add_children(world, [first], 3)
        await viewer.until(lambda: viewer.ready["truncated"])
        async with timeline(backend, first) as second:
            assert (len(viewer.rows), len(second.rows), second.ready["truncated"]) == (4, 2, True)


@pytest.mark.parametrize("shapes", [[(5,), (200,)], [(2, 2), (20, 10)]], ids=["wide", "deep"])
async def test_the_statements_of_a_timeline_grow_with_neither_rows_nor_viewers(world, backend, monkeypatch, shapes):
    monkeypatch.setattr(feeds, "PACE", 3600)
    await world.contract("stuck", stuck)
    statements = []
    for shape, viewers in zip(shapes, (1, 5), strict=True):
        await world.start(name := f"root{viewers}", "stuck")
        level = [root := await world.process(name)]
        for each in shape:
            level = await add_children(world, level, each)
        async with AsyncExitStack() as stack:
            with costs(world) as found:
                for _ in range(viewers):
                    assert level[-1].name in (await stack.enter_async_context(timeline(backend, root))).rows
        statements.append(sum(each.statements for each in found))
    assert statements[0] == statements[1]


async def test_the_statements_of_a_list_do_not_grow_with_its_items(world):
    await world.contract("asks", asks)
    await world.contract("count", count)
    await world.start("count", **RESIDENT)
    for number in range(12):
        await world.start(f"run{number}", "asks")
        await world.send("count", number)
        if number % 2:
            await approve(world, f"run{number}")
    lists = [
        (await world.find(Process, contract="asks"), lambda work, ids: runs.summaries(work, NAMESPACE, ids)),
        (await world.find(Decision, closed_at=None), reports.of_decisions),
        (await world.find(Verdict), lambda work, ids: ledgers.of_verdicts(NAMESPACE, work, ids)),
        (
            await world.find(Request, role=Role.MESSAGE),
            lambda work, ids: values.of_requests(work, ids, "ann", may_read_transcript=True),
        ),
    ]
    for records, read in lists:
        with costs(world) as found:
            for ids in ([records[0].id], [each.id for each in records]):
                assert len(await world.kernel.run(read, ids)) == len(ids)
        assert len(records) > 5 and found[0].statements == found[1].statements


async def test_runs_are_listed_newest_first_by_how_they_stand(world, backend):
    for name, handler in {"echo": echo, "broken": broken, "stuck": stuck, "asks": asks, "count": count}.items():
        await world.contract(name, handler)
    await world.contract("spawns", spawns, delegates=["asks"])
    await world.contract("nap", nap, constraints={"deadline": "1s"})
    cases = [
        ("late", "nap", {"input": "1h"}, "failed"),
        ("good", "echo", {}, "succeeded"),
        ("bad", "broken", {}, "failed"),
        ("busy", "stuck", {}, "active"),
        ("ended", "stuck", {"terminate": True}, "stopped"),
        ("asking", "spawns", {"input": ["asks"]}, "waiting"),
        ("calm", "count", RESIDENT, "idle"),
        ("upset", "count", RESIDENT | {"input": "fail"}, "failed"),
    ]
    for name, contract, spec, _ in [*cases, ("deleted", "echo", {}, None)]:
        await world.start(name, contract, **spec)
        await world.wait("1s")
    await world.delete("deleted")

    async def names(**wanted):
        return [run.name for run in (await listed(backend, **wanted))[0]]

    found, next = await listed(backend)
    assert ([(run.name, run.state) for run in found], next) == ([(case[0], case[3]) for case in cases[::-1]], None)
    assert (found[0].last_request.reason, found[2].waiting, found[2].children.active) == ("WorkerError", 1, 1)
    for state in RunState:
        assert await names(state=state) == [run.name for run in found if run.state is state]
    assert [await names(search=text) for text in ("STU", "aD", "%", "_")] == [["ended", "busy"], ["bad"], [], []]
    assert await names(contract="count", state=RunState.IDLE) == ["calm"]


@pytest.mark.parametrize("search", ["", "1"])
async def test_pages_of_runs_lose_none_and_each_scans_only_so_many(world, backend, monkeypatch, search):
    monkeypatch.setattr(overview, "_SCANNED_AT_ONCE", 2)
    monkeypatch.setattr(overview, "MAX_SCANNED", 4)
    for number in range(14):
        await world.start(f"run{number}", "missing")
        world.now += number % 3 == 0
    pages, next = [], None
    while next or not pages:
        found, next = await listed(backend, next, 3, search=search)
        pages.append([run.name for run in found])
    assert sorted(name for page in pages for name in page) == sorted(f"run{n}" for n in range(14) if search in str(n))
    assert max(map(len, pages)) <= 3 and ([] in pages) == bool(search)


async def test_changes_to_runs_and_to_their_decisions_are_pushed(world, backend):
    await world.contract("asks", asks)
    await world.contract("spawns", spawns, delegates=["asks"])
    async with changes(backend) as viewer:
        assert (viewer.events, viewer.open) == (["ready", "decisions"], 0)
        await world.start("spawns", input=["asks"])
        await viewer.until(lambda: viewer.open == 1 and [run["state"] for run in viewer.rows.values()] == ["waiting"])
        await approve(world, (await world.children("spawns"))[0].name)
        await viewer.until(lambda: viewer.open == 0 and viewer.rows["spawns"]["state"] == "succeeded")
        await world.delete("spawns")
        await viewer.until(lambda: not viewer.rows)
        assert "resync" not in viewer.events


async def test_lost_notifications_and_too_many_changes_are_made_up_for(world, backend, monkeypatch):
    await world.start("run", "missing")
    async with changes(backend) as viewer, timeline(backend, await world.process("run")) as family:
        await world.kernel.run(lambda work: work.tx.set_all(Process, {"progress": "unheard of"}))
        await world.kernel.run(lambda work: work.notifications.append(Notification(Topic.EVERYTHING)))
        await viewer.until(lambda: viewer.events.count("resync") == 1)
        await family.until(lambda: family.rows["run"].get("progress") == "unheard of")
        monkeypatch.setattr(overview, "MAX_CHANGED", 0)
        await world.start("other", "missing")
        await viewer.until(lambda: viewer.events.count("resync") > 1)


async def test_a_subscriber_that_falls_behind_is_dropped_and_the_others_go_on(world, backend, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_BEHIND", 3000)
    async with aclosing(overview.follow(backend, NAMESPACE, 3600)) as slow, changes(backend) as viewer:
        await anext(slow)
        for name in (f"run{number}" for number in range(12)):
            await world.start(name, "missing")
            await viewer.until(lambda name=name: name in viewer.rows)
        assert await anext(slow, None) is None


async def test_streams_end_at_a_drain_and_leave_nothing_behind(world, backend):
    await world.start("run", "missing")
    async with changes(backend) as viewer, timeline(backend, await world.process("run")) as family:
        backend.wakeups.drain()
        await asyncio.gather(viewer.ended(), family.ended())
    assert (backend.feeds.all(), backend.feeds._watchers) == ([], {})


async def test_a_decision_and_its_hook_say_where_to_decide(world):
    told = []
    world.kernel.settings = world.kernel.settings.model_copy(update={"external_url": "https://example.com/agents"})
    await world.contract("page", lambda ctx, input: told.append(input))
    await world.contract("asks", asks, hooks={"decision": [{"contract": "page"}]})
    await world.start("asks")
    (decision,) = await world.decisions()
    assert (told, decision["url"]) == ([decision], f"https://example.com/agents/ui/#/team/approvals/{decision['id']}")

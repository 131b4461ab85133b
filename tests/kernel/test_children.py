import asyncio

import pytest

from procfab.kernel.maintenance import retention
from procfab.kernel.query import inventory
from procfab.model.records import Entry, Payload, Process, Request
from procfab_worker import ChildFailed, Denied, Invalid
from tests.support.handlers import broken, echo, nap, outcome, stuck
from tests.support.world import RESIDENT, hang


async def fan_out(ctx, input):
    children = [await ctx.spawn(input["contract"], each) for each in input["inputs"]]
    exits = await ctx.gather(children, timeout=input.get("timeout"))
    return [exit.result if exit.ok else f"{exit.phase}/{exit.reason}" for exit in exits]


@pytest.fixture
async def family(world):
    for handler in (echo, nap, stuck, broken):
        await world.contract(handler.__name__, handler)
    await world.contract("parent", fan_out, delegates=["echo", "nap", "stuck", "broken", "parent"])
    return world


async def test_a_parent_holds_no_pod_while_it_waits_and_gets_the_exits_in_order(family):
    await family.start("parent", input={"contract": "nap", "inputs": ["20m", "10m"]})
    await family.wait("5m")
    assert ((await family.status("parent")).phase, family.pods) == ("Hibernating", {})
    await family.wait("15m")
    status = await family.status("parent")
    assert (status.result, status.children.succeeded, status.usage.children) == (["20m", "10m"], 2, 2)
    assert (status.usage.turns, status.attempts) == (3, 1)


@pytest.mark.parametrize(
    ("ending", "heard"),
    [
        (lambda world, child: world.delete(child), "Terminated/Deleted"),
        (lambda world, child: world.edit(child, terminate=True), "Terminated/Requested"),
        (lambda world, child: world.wait("10m"), "Terminated/DeadlineExceeded"),
    ],
)
async def test_a_sleeping_parent_hears_of_every_way_that_a_child_is_stopped(family, ending, heard):
    await family.contract("stuck", stuck, constraints={"deadline": "10m"})
    await family.start("parent", input={"contract": "stuck", "inputs": [1]})
    await family.wait("2m")
    assert (await family.status("parent")).pod is None
    await ending(family, (await family.children("parent"))[0].name)
    assert (await family.status("parent")).result == [heard]


async def test_one_failure_stops_no_sibling_and_result_raises(family):
    async def parent(ctx, input):
        bad, good = await ctx.spawn("broken"), await ctx.spawn("nap", "1m")
        with pytest.raises(ChildFailed, match="no good"):
            await bad.result()
        return await good.result()

    await family.contract("parent", parent, delegates=["broken", "nap"])
    await family.start("parent")
    await family.wait("1m")
    assert (await family.status("parent")).result == "1m"


async def test_a_timeout_terminates_the_stragglers_and_keeps_the_rest(family):
    await family.start("parent", input={"contract": "nap", "inputs": ["1m", "30m"], "timeout": "5m"})
    await family.wait("5m")
    assert (await family.status("parent")).result == ["1m", "Terminated/DeadlineExceeded"]


async def test_an_exit_is_delivered_once_through_the_await_or_else_as_an_event(family):
    async def parent(ctx, input):
        awaited, _ = await ctx.spawn("echo", 1, key="awaited"), await ctx.spawn("echo", 2, key="ignored")
        await ctx.sleep("5m")  # both have ended, and the pod has gone, before anything asks
        ctx.state["heard"] = [await awaited.result()]

    async def on_child_exit(ctx, exit):
        ctx.state["heard"].append(exit.key)

    async def report(ctx, input):
        return ctx.state["heard"] if input else await parent(ctx, input)

    await family.contract("parent", report, on_child_exit, delegates=["echo"])
    await family.start("parent", input=None, **RESIDENT)
    await family.wait("5m")
    assert (await family.ask("parent", True)).result == [1, "ignored"]


async def test_a_parent_that_loses_its_pod_after_spawning_reattaches(family):
    go_on = asyncio.Event()

    async def parent(ctx, input):
        children = await asyncio.gather(*(ctx.spawn("echo", "same") for _ in range(3)))
        await hang(go_on)
        return len({exit.name for exit in await ctx.gather(children)})

    await family.contract("parent", parent, delegates=["echo"])
    await family.start("parent")
    await family.lose_pod("parent")
    go_on.set()
    await family.catch_up()
    status = await family.status("parent")
    assert (status.result, status.attempts, len(await family.children("parent"))) == (3, 1, 3)


async def test_answering_ends_the_other_children_and_their_exits_change_nothing(family):
    async def parent(ctx, input):
        await ctx.spawn("stuck")
        return "done"

    async def on_child_exit(ctx, exit):
        raise AssertionError("the request is over")

    await family.contract("parent", parent, on_child_exit, delegates=["stuck"])
    assert (await family.start("parent")).result == "done"
    assert [child.cause.reason for child in await family.children("parent")] == ["ParentEnded"]


async def test_a_parent_can_terminate_a_child(family):
    async def parent(ctx, input):
        child = await ctx.spawn("stuck")
        await child.terminate()
        return (await ctx.gather([child]))[0].reason

    await family.contract("parent", parent, delegates=["stuck"])
    assert (await family.start("parent")).result == "Requested"


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        (lambda world: world.edit("parent", terminate=True), "Requested"),
        (lambda world: world.delete("parent"), "Deleted"),
        (lambda world: world.wait("1h"), "DeadlineExceeded"),
    ],
)
async def test_stopping_a_sleeping_parent_stops_the_whole_tree_without_starting_a_pod(family, stop, reason):
    await family.start("parent", input={"contract": "parent", "inputs": [{"contract": "nap", "inputs": ["7d"] * 2}]})
    await family.wait("5m")
    started = family.pods_started
    await stop(family)
    reasons = [process.cause.reason for process in await family.find(Process, order="parent IS NOT NULL")]
    assert (reasons, family.pods_started) == ([reason] + ["ParentEnded"] * 3, started)


async def test_a_spawn_that_is_not_granted_or_has_no_contract_is_an_error_in_the_caller(family):
    async def parent(ctx, input):
        with pytest.raises(Invalid, match='"ghost" does not exist'):
            await ctx.spawn("ghost")
        with pytest.raises(Invalid, match="budget"):
            await ctx.spawn("ghost", budget={"turn": 1})
        with pytest.raises(Denied, match=r"capabilities\.delegates"):
            await ctx.spawn("echo")
        await ctx.spawn("nap")

    await family.contract("parent", parent, delegates=["ghost"])
    assert outcome(await family.start("parent")) == ("Failed", "Denied")
    assert sum("Denied" in (entry.error or "") for entry in await family.journal("parent")) == 2


async def test_a_worker_cannot_reach_another_processs_children(family):
    async def meddle(ctx, name):
        await ctx.gather([name], timeout=0)

    await family.contract("meddle", meddle)
    await family.start("parent", input={"contract": "stuck", "inputs": [1]})
    (child,) = await family.children("parent")
    assert "not a child of this request" in (await family.start("meddle", input=child.name)).message
    assert (await family.status(child.name)).phase == "Running"


async def test_children_expire_after_the_roots_request_and_deletion_leaves_nothing_behind(family):
    await family.start("parent", input={"contract": "nap", "inputs": ["1m", "50m"]})
    await family.wait("1h49m")
    assert await inventory.expired_children(family.kernel) == []
    await family.wait("1m")
    expired = await inventory.expired_children(family.kernel)
    assert len(expired) == 2
    for name in ["parent", *(name for _, name in expired)]:
        await family.delete(name)
    await retention.purge(family.kernel)
    assert [await family.find(kind) for kind in (Process, Request, Entry)] == [[], [], []]
    assert {payload.owner for payload in await family.find(Payload)} == {"versions"}

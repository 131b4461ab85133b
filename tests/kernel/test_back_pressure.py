"""Limits that must bind, and a queue that must move, whatever else changes."""

import asyncio

from procfab.kernel.maintenance import timers
from procfab.kernel.txn.notifications import Topic
from procfab.model.records import Pod, Process, Request, Role
from tests.support.handlers import echo, nap, outcome, stuck
from tests.support.world import RESIDENT, hang


async def test_raising_max_pods_moves_the_queue_though_its_head_began_under_the_old_limit(world):
    async def work(ctx, input):
        await ctx.sleep(input)
        await hang()

    await world.contract("work", work, worker={"maxPods": 1})
    for name, pause in [("head", 10), ("holder", 0)]:
        await world.start(name, "work", input=pause)
    await world.wait("10s")
    for name in ("second", "third"):
        await world.start(name, "work", input=0)
        await world.wait("1s")

    await world.contract("work", work, worker={"maxPods": 3})
    assert [each.name for each in await world.find(Process, in_line_since=None, order="name")] == [
        "head",
        "holder",
        "second",
    ]
    assert len(await world.find(Pod)) == 3
    assert "all of its 3 pods" in (await world.status("third")).message


async def test_a_request_counts_against_the_mailbox_until_its_async_hooks_have_ended(make_world):
    world = make_world(limits={"mailbox": 3})
    await world.contract("hook", lambda ctx, input: nap(ctx, 60))
    await world.contract("chat", echo, hooks={"endRequest": [{"contract": "hook", "async": True}] * 2})
    await world.start("chat", **RESIDENT)

    replies = [await world.ask("chat", number) for number in range(1, 5)]
    assert [reply.reason for reply in replies] == ["Completed"] * 3 + ["MailboxFull"]
    assert "3 of them answered, with async hooks" in replies[-1].message
    await world.wait("1m")
    assert (await world.ask("chat", 5)).result == 5


async def test_specialists_cannot_keep_each_other_awake_by_asking(world):
    async def wind_up(ctx, input):
        ctx.set_alarm("1m")
        return "set"

    async def on_alarm(ctx, alarm):
        return await ctx.ask("b" if ctx.name == "a" else "a")

    await world.contract("clock", wind_up, on_alarm, capabilities={"specialists": ["a", "b"]})
    for name in "ab":
        await world.start(name, "clock", type="Specialist")
    await world.ask("a")
    await world.wait("1h")

    assert len(await world.find(Request, role=Role.ALARM)) == 20
    assert world.kubernetes_events[-1].reason == "SelfWakeLimit"


async def test_lowering_the_budget_binds_a_request_that_has_started_and_raising_it_does_not(world):
    async def spawner(ctx, input):
        await ctx.sleep("1m")
        return len([await ctx.spawn("stuck") for _ in range(3)])

    await world.contract("stuck", stuck)
    await world.contract("spawner", spawner, delegates=["stuck"])
    await world.start("spawner", budget={"children": 5, "turns": 5})

    limits = (await world.edit("spawner", budget={"children": 2, "turns": 9})).limits
    assert (limits.children, limits.turns) == (2, 5)
    await world.wait("1m")
    assert outcome(await world.status("spawner")) == ("Terminated", "BudgetExceeded")


async def test_streamed_output_wakes_only_its_readers(world):
    go_on, heard = asyncio.Event(), []

    async def talker(ctx, input):
        await hang(go_on)
        ctx.emit("more")
        await hang()

    await world.contract("talker", talker)
    await world.start("talker")
    world.kernel.subscribers.append(heard.extend)
    go_on.set()
    while not heard:
        await asyncio.sleep(0.01)

    (request,) = await world.find(Request)
    assert [(each.topic, each.name) for each in heard] == [(Topic.SUBJECT, f"{request.id}/output")]


async def test_a_listener_that_fails_costs_no_other_its_news(world):
    heard = []
    world.kernel.commit_listeners.insert(0, lambda _: 1 / 0)
    world.kernel.subscribers += [lambda _: 1 / 0, heard.extend]
    await world.contract("echo", echo)

    assert (await world.start("echo", input=1)).result == 1
    assert Topic.PROCESS in {each.topic for each in heard}


async def test_a_deadline_whose_timer_was_lost_is_found_in_the_store(world):
    await world.contract("nap", nap, constraints={"deadline": "10s"})
    await world.start("nap", input=600)
    world.now += 10 + timers.LATE

    keeping = asyncio.create_task(timers.keep(world.kernel))
    while not (status := await world.status("nap")).finished_at:
        await asyncio.sleep(0.01)
    keeping.cancel()
    assert status.reason == "DeadlineExceeded"

import asyncio

from tests.support.handlers import count, nap, outcome, stuck
from tests.support.world import RESIDENT, hang

EVERY_HOUR = {"cron": "0 * * * *", "input": "tick"}


async def on_alarm(ctx, alarm):
    await count(ctx, alarm.message)


async def test_alarms_fire_once_each_in_order_after_an_outage_and_a_cancelled_one_never(world):
    async def plan(ctx, input):
        if input == "report":
            return ctx.state["seen"]
        if input == "cancel":
            ctx.cancel_alarm(ctx.state["doomed"])
            return "cancelled"
        ctx.state["doomed"] = [ctx.set_alarm(f"{n}m", n) for n in (3, 1, 4, 2)][-1]
        return None

    await world.contract("plan", plan, on_alarm)
    await world.start("plan", **RESIDENT)
    planned, _ = await world.send("plan", "plan", "cancel")
    assert (await world.message(planned)).phase == "Running"
    await world.stay_down("10m")
    assert (await world.ask("plan", "report")).result == [1, 3, 4]
    assert (await world.message(planned)).wire()["result"] is None


async def test_a_turn_can_cancel_an_alarm_that_came_due_while_it_ran(world):
    async def plan(ctx, input):
        if input == "set":
            ctx.state["alarm"] = ctx.set_alarm("1m", "late")
            return None
        await ctx.sleep(input)
        ctx.cancel_alarm(ctx.state["alarm"])
        return ctx.state.get("seen", [])

    await world.contract("plan", plan, on_alarm)
    await world.start("plan", **RESIDENT)
    first, _ = await world.send("plan", "set", "5m")
    await world.wait("10m")
    assert ((await world.ask("plan", 0)).result, (await world.message(first)).phase) == ([], "Succeeded")


async def test_the_alarms_of_a_failed_turn_or_an_ended_process_never_fire(world):
    fired = []

    async def plan(ctx, input):
        ctx.set_alarm("1m", input)
        assert input != "fail"
        return "done"

    async def on_alarm(ctx, alarm):
        fired.append(alarm.message)

    await world.contract("plan", plan, on_alarm)
    await world.start("ephemeral", "plan", input="ended")
    await world.start("resident", "plan", **RESIDENT)
    await world.send("resident", "fail", "outlives its request")
    await world.wait("5m")
    assert fired == ["outlives its request"]


async def test_a_resident_wakes_itself_at_most_ten_times_without_outside_input(world):
    wakes = []

    async def on_alarm(ctx, alarm):
        wakes.append(1)
        ctx.set_alarm("1h")
        return "again"

    async def wind_up(ctx, input):
        ctx.set_alarm("1h")
        return "set"

    await world.contract("clock", wind_up, on_alarm)
    await world.start("clock", input=1, **RESIDENT)
    await world.wait("2d")
    assert (len(wakes), world.kubernetes_events[-1].reason) == (10, "SelfWakeLimit")
    await world.ask("clock")
    await world.wait("2d")
    assert len(wakes) == 20


async def test_a_child_can_wake_its_parent(world):
    async def child(ctx, input):
        await ctx.wake_parent("look", after="5m")
        await ctx.sleep("7d")

    async def parent(ctx, input):
        await ctx.spawn("child")

    async def on_alarm(ctx, alarm):
        return alarm.message

    await world.contract("child", child)
    await world.contract("parent", parent, on_alarm, delegates=["child"])
    assert (await world.start("parent")).phase == "Hibernating"
    await world.wait("5m")
    assert (await world.status("parent")).result == "look"
    assert "none to wake" in (await world.start("child")).message


async def test_a_schedule_ticks_and_missed_ticks_run_once(world):
    await world.contract("count", count)
    await world.start("count", schedule=EVERY_HOUR, **RESIDENT)
    await world.wait("2h")
    assert (await world.status("count")).result == ["tick"] * 2
    await world.stay_down("10h")
    assert (await world.status("count")).result == ["tick"] * 3


async def test_a_tick_is_skipped_while_the_last_is_open(world):
    await world.contract("nap", nap, constraints={"deadline": "1d"})
    await world.start("nap", schedule=EVERY_HOUR | {"input": "90m"}, **RESIDENT)
    await world.wait("4h")
    assert (await world.status("nap")).usage.turns == 2


async def test_a_bad_schedule_is_reported_and_costs_the_resident_nothing(world):
    await world.contract("count", count)
    await world.start("count", input="a", **RESIDENT)
    status = await world.edit("count", schedule={"cron": "61 * * * *"})
    assert outcome(status) == ("Idle", "InvalidSpec")
    assert "bad minute" in status.message
    await world.edit("count", schedule=EVERY_HOUR)
    await world.wait("1h")
    assert (await world.status("count")).result == ["a", "tick"]


async def test_a_tick_that_runs_late_does_not_delay_an_intervals_later_ticks(world):
    await world.contract("count", count)
    await world.start("count", schedule={"cron": "@every 1h", "input": "tick"}, **RESIDENT)
    await world.stay_down("150m")
    await world.wait("29m")
    assert (await world.status("count")).result == ["tick"]
    await world.wait("2m")
    assert (await world.status("count")).result == ["tick", "tick"]


async def test_a_resident_expires_after_its_last_request(world):
    await world.contract("count", count)
    await world.start("count", expireAfterIdle="30d", **RESIDENT)
    await world.wait("29d")
    await world.ask("count", "a")
    await world.wait("29d")
    assert (await world.status("count")).phase == "Idle"
    await world.wait("1d")
    assert outcome(await world.status("count")) == ("Succeeded", "Expired")


async def test_a_deadline_ends_a_residents_request_only(world):
    await world.contract("count", count, constraints={"deadline": "10m"})
    await world.start("count", **RESIDENT)
    late, next_one = await world.send("count", "hang", "a")
    await world.wait("10m")
    assert outcome(await world.message(late)) == ("Failed", "DeadlineExceeded")
    assert (await world.message(next_one)).result == ["a"]


async def test_suspension_takes_the_pod_and_stops_the_clocks_of_its_ancestors_too(world):
    async def parent(ctx, input):
        return await (await ctx.spawn("stuck")).result()

    await world.contract("stuck", stuck)
    await world.contract("parent", parent, delegates=["stuck"], constraints={"deadline": "10m"})
    await world.start("parent")
    (child,) = await world.children("parent")
    await world.wait("4m")
    status = await world.edit(child.name, suspend=True)
    assert (*outcome(status), status.pod) == ("Hibernating", "Suspended", None)
    await world.wait("7d")
    assert (await world.edit(child.name, suspend=False)).attempts == 1
    await world.wait("5m59s")
    assert (await world.status("parent")).phase == "Hibernating"
    await world.wait("1s")
    assert (await world.status("parent")).reason == "DeadlineExceeded"


async def test_suspension_waits_for_a_side_effect_to_finish(world):
    charged = asyncio.Event()

    async def pay(ctx, input):
        await ctx.step("charge", lambda: hang(charged), idempotent=False)
        return "paid"

    await world.contract("pay", pay)
    await world.start("pay")
    assert (await world.edit("pay", suspend=True)).pod
    charged.set()
    await world.catch_up()
    assert not world.pods
    assert (await world.edit("pay", suspend=False)).result == "paid"


async def test_a_process_created_suspended_waits(world):
    await world.contract("count", count)
    assert outcome(await world.start("count", input="a", suspend=True)) == ("Pending", "Suspended")
    await world.wait("7d")
    assert (await world.edit("count", suspend=False)).result == ["a"]

"""Exits, alarms and requests follow one another in the same way on the test kit as on the real kernel."""

import pytest

from procfab_worker.testing import RequestFailed
from tests.support.handlers import count


def on_child_exit(ctx, exit):
    ctx.state.setdefault("heard", []).append(f"{exit.key} {exit.reason}")


def on_alarm(ctx, alarm):
    ctx.state.setdefault("heard", []).append(alarm.message)


async def test_only_exits_that_nothing_awaited_become_events(run, process):
    async def on_input(ctx, input):
        await ctx.spawn("nap", 20, key="late")
        await ctx.spawn("nap", 5, key="early")
        await (await ctx.spawn("nap", 10, key="awaited")).result()
        await (await ctx.spawn("nap", 900, key="stopped")).terminate()

    assert (await run(on_input, on_child_exit), process.elapsed) == (None, 20)
    assert await process.state() == {"heard": ["early Completed", "stopped Requested", "late Completed"]}


async def test_alarms_and_exits_come_in_the_order_in_which_they_fell_due(run, process):
    async def on_input(ctx, input):
        await ctx.spawn("nap", 5, key="first")
        await ctx.spawn("nap", 40, key="second")
        await ctx.sleep(10)
        ctx.set_alarm("2027-01-15T08:01:00Z", "at 60")
        ctx.set_alarm(20, "at 30")
        ctx.set_alarm(20, "also at 30")
        ctx.set_alarm(0, "now")
        ctx.set_alarm("2020-01-01T00:00:00Z", "past")
        ctx.set_alarm("2010-01-01T00:00:00Z", "long past")

    assert (await run(on_input, on_child_exit, on_alarm), process.elapsed) == (None, 60)
    heard = ["long past", "past", "first Completed", "now", "at 30", "also at 30", "second Completed", "at 60"]
    assert await process.state() == {"heard": heard}


async def test_an_alarm_can_be_cancelled_until_its_turn_begins(run, process):
    def on_input(ctx, input):
        ctx.cancel_alarm(ctx.set_alarm(5, "cancelled at once"))
        ctx.cancel_alarm("never set")
        ctx.set_alarm(10, "rung")
        ctx.state["doomed"] = [ctx.set_alarm(10, "due"), ctx.set_alarm(900, "not due")]

    def on_alarm(ctx, alarm):
        ctx.state.setdefault("heard", []).append(alarm.message)
        for id in ctx.state["doomed"]:
            ctx.cancel_alarm(id)

    assert (await run(on_input, on_alarm), process.elapsed) == (None, 10)
    assert (await process.state())["heard"] == ["rung"]


async def test_an_answer_ends_the_children_and_alarms_of_its_request(run, process):
    async def on_input(ctx, input):
        await ctx.spawn("nap", 5)
        ctx.set_alarm(5)
        return False

    assert await run(on_input, on_child_exit, on_alarm) is False
    assert (await process.advance(60), await process.state()) == ([], {})
    assert await process.children() == [("Terminated", "ParentEnded")]


async def test_output_adds_up_over_the_turns_of_a_request(run, process):
    def on_input(ctx, input):
        ctx.emit("one ")
        ctx.set_alarm(5)

    async def on_alarm(ctx, alarm):
        ctx.emit("two ")
        await ctx.sleep(5)
        ctx.emit("three")

    await run(on_input, on_alarm)
    assert await process.output() == "one two three"


async def test_a_failed_turn_of_a_resident_changes_no_state(run, process):
    await run(count, input="a", resident=True)
    with pytest.raises(RequestFailed, match="no good"):
        await process.send("fail")
    assert await process.send("b") == ["a", "b"]


async def test_a_resident_wakes_itself_ten_times_in_a_row_and_again_after_an_input(run, process):
    def on_input(ctx, input):
        ctx.set_alarm(10)
        return "set"

    def on_alarm(ctx, alarm):
        ctx.set_alarm(10)
        ctx.state["wakes"] = ctx.state.get("wakes", 0) + 1
        return ctx.state["wakes"]

    await run(on_input, on_alarm, resident=True)
    assert await process.advance(9) == []
    assert await process.advance(200) == list(range(1, 11))
    await process.send()
    assert await process.advance(10) == [11]


async def test_a_residents_alarm_outlives_a_request_that_failed_and_its_background_call_does_not(run, process):
    async def on_input(ctx, input):
        await ctx.call_tool("kit", "hold", background_after=5)
        ctx.set_alarm(5, "fail")
        ctx.set_alarm(20, "later")

    def on_alarm(ctx, alarm):
        assert alarm.message != "fail"
        return alarm.message

    with pytest.raises(RequestFailed, match="AssertionError"):
        await run(on_input, on_alarm, resident=True)
    assert await process.advance(900) == ["later"]

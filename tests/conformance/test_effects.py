"""Each effect gives a handler the same on the test kit as on the real kernel."""

import asyncio
import dataclasses
import re

import pytest

from procfab_worker import BackgroundCall, ChildFailed, Denied, KubeError, ToolError
from procfab_worker.exchange import Exchange
from procfab_worker.protocol import EFFECTS
from procfab_worker.testing import RequestFailed
from tests.conformance.subjects import CALLEES, HOLD, THINK, TOOLS
from tests.support.handlers import broken


def without_name(exit):
    return list(dataclasses.astuple(exit)[1:])


@pytest.mark.parametrize("process", ["kit", "kernel"], indirect=True)
async def test_every_kind_of_effect_finishes_as_it_is_declared_to(run, monkeypatch):
    seen, call = {}, Exchange._call

    async def watch(self, name, **fields):
        await call(self, name, **fields)
        for effect in fields.get("effects", ()):
            at_once = self._journal.has_finished(effect["key"])
            seen[effect["kind"]] = "in pod" if "outcome" in effect else "at once" if at_once else "slow"

    async def on_input(ctx, input):
        await ctx.gather([await ctx.spawn("nap", 5)])
        await (await ctx.spawn("nap", 5)).terminate()
        await ctx.wake_parent()
        await ctx.sleep(5)
        await ctx.ask("nap", 5)
        await ctx.poll(await ctx.call_tool("kit", "hold", background_after=5))
        await ctx.escalate("Go?")
        await ctx.step("s", list)
        await ctx.kube("GET", "/api")
        await ctx.chat("Hi")
        await ctx.capabilities()
        await ctx.put_file(b"")
        return "done"

    monkeypatch.setattr(Exchange, "_call", watch)
    assert await run(on_input, child=True) == "done"
    assert seen == EFFECTS


async def test_what_a_handler_is_told(run):
    def on_input(ctx, input):
        told = "name namespace task rules documents output_schema type resident sender attempt feedback state"
        return [input, ctx.open_requests == [ctx.request], ctx.budget_warning, *map(vars(ctx).get, told.split())]

    told = ["subject", "team", "subject", [], {}, None, "Ephemeral", False, None, 1, None, {}]
    assert await run(on_input, input={"n": [1.5, "é"]}) == [{"n": [1.5, "é"]}, True, None, *told]


async def test_gather_gives_exits_in_the_order_asked_and_its_timeout_ends_stragglers(run, process):
    async def on_input(ctx, input):
        children = [await ctx.spawn("nap", 900), await ctx.spawn("nap", 5, key="k"), await ctx.spawn("broken")]
        exits = await ctx.gather(children, timeout=60)
        assert [exit.name for exit in exits] == [child.name for child in children]
        return [without_name(exit) for exit in exits]

    assert await run(on_input) == [
        [None, "Terminated", "DeadlineExceeded", "its parent's gather timed out", None],
        ["k", "Succeeded", "Completed", "every request was answered", 5],
        [None, "Failed", "WorkerError", "ValueError: no good", None],
    ]
    assert process.elapsed == 60


async def test_one_key_is_one_child(run, process):
    async def on_input(ctx, input):
        first, second = [await ctx.spawn("echo", {"a": 1, "b": 2}, key="k") for _ in range(2)]
        third = await ctx.spawn("echo", {"b": 2, "a": 1}, key="k")
        return [first.name == second.name == third.name, await third.result()]

    assert await run(on_input) == [True, {"a": 1, "b": 2}]
    assert await process.children() == [("Succeeded", "Completed")]


async def test_terminate_finishes_before_the_gather_that_it_ends_and_may_be_repeated(run):
    async def on_input(ctx, input):
        child, order = await ctx.spawn("nap", 900), []

        async def wait():
            order.append(without_name(*await ctx.gather([child])))

        async def stop():
            await ctx.sleep(5)
            order.append(await child.terminate())

        await asyncio.gather(wait(), stop())
        await child.terminate()
        return order

    assert await run(on_input) == [None, [None, "Terminated", "Requested", "its parent terminated it", None]]


async def test_the_quicker_wait_wins_a_race_and_the_loser_ends_with_the_request(run, process):
    async def on_input(ctx, input):
        waits = [(await ctx.spawn("nap", 30)).result(), ctx.ask("nap", 10), ctx.sleep(20)]
        (winner,), _ = await asyncio.wait(map(asyncio.create_task, waits), return_when=asyncio.FIRST_COMPLETED)
        await ctx.sleep(15)
        return winner.result()

    assert (await run(on_input), process.elapsed) == (10, 25)
    assert await process.children() == [("Terminated", "ParentEnded")]


async def test_a_specialist_answers_or_fails(run):
    async def on_input(ctx, input):
        with pytest.raises(ChildFailed) as failure:
            await ctx.ask("broken")
        return [await ctx.ask("echo", [1]), failure.value.exit.name, *without_name(failure.value.exit)]

    assert await run(on_input) == [[1], "broken", None, "Failed", "WorkerError", "ValueError: no good", None]


async def test_a_person_chooses_approves_or_refuses(run, process):
    async def on_input(ctx, input):
        with pytest.raises(Denied):
            await ctx.escalate("No?")
        return [await ctx.escalate("Which?", options=["a", "b"]), await ctx.escalate("Go?")]

    assert (await run(on_input), process.elapsed) == (["b", True], 3 * THINK)


async def test_a_tool_gives_a_result_or_an_error(run, process):
    async def on_input(ctx, input):
        with pytest.raises(ToolError, match="cannot do reject"):
            await ctx.call_tool("kit", "reject")
        results = [
            await ctx.call_tool("kit", "add", {"a": 1, "b": 2}),
            await ctx.call_tool("kit", "echo", {"text": "hi"}),
            await ctx.call_tool("kit", "hold", background_after=HOLD + 1),
        ]
        return [[result.text, result.structured, result.is_error] for result in results]

    assert await run(on_input) == [['{"sum": 3}', {"sum": 3}, False], ["hi", None, False], ["done", None, False]]
    assert (await process.calls(), process.elapsed) == ((0, 4), HOLD)


async def test_a_background_call_keeps_the_request_open_and_ends_in_an_alarm(run, process):
    async def on_input(ctx, input):
        call = await ctx.call_tool("kit", "hold", background_after=5)
        ctx.state.update(id=call.id, polled=await ctx.poll(call))

    def on_alarm(ctx, alarm):
        where = [alarm.message["server"], alarm.message["tool"]]
        return [ctx.state["polled"], alarm.id == ctx.state["id"], alarm.is_result, where, alarm.result().text]

    assert (await run(on_input, on_alarm), process.elapsed) == ([None, True, True, ["kit", "hold"], "done"], HOLD)


async def test_a_result_that_was_polled_does_not_come_as_an_alarm(run, process):
    async def on_input(ctx, input):
        call = await ctx.call_tool("kit", "hold", background_after=5)
        await ctx.sleep(HOLD)
        ctx.state["polled"] = [(await ctx.poll(call)).text for _ in range(2)]

    def on_alarm(ctx, alarm):
        return "rung"

    assert (await run(on_input, on_alarm), await process.state()) == (None, {"polled": ["done", "done"]})


async def test_with_no_patience_even_a_quick_call_goes_to_the_background(run):
    async def on_input(ctx, input):
        call = await ctx.call_tool("kit", "echo", {"text": "hi"}, background_after=0)
        assert isinstance(call, BackgroundCall)

    def on_alarm(ctx, alarm):
        return alarm.result().text

    assert await run(on_input, on_alarm) == "hi"


async def test_a_call_that_its_turn_left_behind_never_goes_to_the_background(run, process):
    async def on_input(ctx, input):
        call = asyncio.create_task(ctx.call_tool("kit", "hold", background_after=60))
        await ctx.sleep(5)
        call.cancel()
        ctx.set_alarm(2 * HOLD, "mine")

    def on_alarm(ctx, alarm):
        return alarm.message

    assert await run(on_input, on_alarm) == "mine"


async def test_work_in_the_pod_is_done_once_however_often_the_turn_is_replayed(run, process):
    done = []

    def fail():
        done.append("fail")
        raise KeyError("gone")

    async def on_input(ctx, input):
        paid = await ctx.step("pay", lambda: done.append("pay") or (1, 2), idempotent=False)
        with pytest.raises(KeyError, match="gone"):
            await ctx.step("fail", fail)
        with pytest.raises(KubeError, match="forbidden"):
            await ctx.kube("POST", "/api/v1/nodes", {})
        made = await ctx.kube("POST", "/api/v1/pods", {"a": 1})
        ctx.emit("> ")
        reply = await ctx.chat("Hi", stream=True)
        await ctx.call_tool("kit", "echo", {"text": "hi"})
        await ctx.sleep(5)
        return [paid, made, reply.text, reply.finish_reason, await ctx.step("pay", list)]

    assert await run(on_input) == [[1, 2], {"method": "POST", "body": {"a": 1}}, "ok", "stop", [1, 2]]
    assert (done, await process.calls(), await process.output()) == (["pay", "fail"], (1, 1), "> ok")


async def test_a_turn_is_replayed_only_if_it_lost_its_pod(run, process):
    runs = []

    async def on_input(ctx, input):
        runs.append(ctx.state.setdefault("seen", []))
        ctx.state["seen"].append("before")
        await ctx.sleep(5)

    await run(on_input)
    assert (len(runs) > 1, await process.state()) == (process.replays, {"seen": ["before"]})


async def test_capabilities_have_the_same_shape(run):
    granted = await run(lambda ctx, input: ctx.capabilities())

    names = {name: [each["name"] for each in granted.pop(name)] for name in ("delegates", "specialists")}
    (model,), tools = granted.pop("models"), granted.pop("tools")
    assert names == {"delegates": list(CALLEES), "specialists": list(CALLEES)}
    assert [tool["name"] for tool in tools] == list(TOOLS)
    assert set(tools[0]) == {"server", "name", "description", "inputSchema"}
    assert set(model) == {"name", "api", "dialect", "model", "contextWindow", "maxOutputTokens"}
    assert granted == {
        **{name: [] for name in ("toolInstructions", "toolErrors", "kubernetes", "fallbackModels")},
        "agent": {"parameters": {}, "without": [], "patience": 300},
        "escalate": True,
    }


@pytest.mark.parametrize(
    ("on_input", "reason", "message"),
    [
        (broken, "WorkerError", "^ValueError: no good$"),
        (lambda ctx, input: getattr(ctx, "\x1b[2J"), "WorkerError", "\ufffd\\[2J"),
        (lambda ctx, input: ctx.spawn("other"), "Denied", '"other"'),
        (lambda ctx, input: {1}, "WorkerError", "^result has type set"),
    ],
    ids=["raised", "unprintable", "denied", "not JSON"],
)
async def test_a_failure_has_a_reason_and_a_message(run, on_input, reason, message):
    with pytest.raises(RequestFailed) as failure:
        await run(on_input)
    assert failure.value.reason == reason
    assert re.search(message, failure.value.message)

"""The test kit refuses what the real kernel refuses, and takes what it takes, on both sides of each limit."""

import asyncio

import pytest

from procfab.kernel.lifecycle import waits
from procfab_worker import ProcfabError
from procfab_worker.testing import RequestFailed, limits

LONG = "x" * 301


async def verdict(call):
    try:
        await call
    except ProcfabError as error:
        return type(error).__name__
    return "ok"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.fixture
def check(run):
    """Takes a function of `ctx` that gives, by name, each call and the verdict that is expected of it."""

    async def check(cases, **options):
        async def on_input(ctx, input):
            found = cases(ctx)
            verdicts = await asyncio.gather(*(verdict(call) for call, _ in found.values()))
            return dict(zip(found, verdicts, strict=True)), {name: wanted for name, (_, wanted) in found.items()}

        got, wanted = await run(on_input, **options)
        assert got == wanted

    return check


async def test_what_is_not_granted_is_denied(check):
    await check(
        lambda ctx: {
            "spawn": (ctx.spawn("other"), "Denied"),
            "ask": (ctx.ask("other"), "Denied"),
            "tool": (ctx.call_tool("kit", "crash"), "Denied"),
            "server": (ctx.call_tool("other", "echo"), "Denied"),
            "model": (ctx.chat("Hi", model="claude"), "Denied"),
        }
    )


async def test_names_and_keys_have_a_length(check):
    await check(
        lambda ctx: {
            "longest contract": (ctx.spawn(LONG[1:]), "Denied"),
            "contract": (ctx.spawn(LONG), "Invalid"),
            "specialist": (ctx.ask(LONG), "Invalid"),
            "server": (ctx.call_tool(LONG, "echo"), "Invalid"),
            "tool": (ctx.call_tool("kit", LONG), "Invalid"),
            "longest key": (ctx.spawn("echo", key="k" * 998), "ok"),
            "key": (ctx.spawn("echo", key="k" * 999), "Invalid"),
            "escaped key": (ctx.spawn("echo", key="é" * 167), "Invalid"),
            "step": (ctx.step(LONG, list), "ok"),
        }
    )


async def test_a_budget_has_known_fields_and_amounts(check):
    good = [{}, {"tokens": None}, {"tokens": 10**12, "toolCalls": 0, "children": 1.0, "turns": "5"}, {"tool_calls": 1}]
    good += [{"usd": 0.5}, {"usd": "0.50"}, {"usd": 10**6}]
    bad = [{"token": 1}, *({"tokens": amount} for amount in (-1, 1.5, 10**12 + 1, "many", [1]))]
    bad += [{"usd": amount} for amount in (-1, "$1", "NaN", True, 10**6 + 1, 1e-13)]
    budgets = [(budget, "ok") for budget in good] + [(budget, "Invalid") for budget in bad]
    await check(lambda ctx: {repr(budget): (ctx.spawn("echo", budget=budget), wanted) for budget, wanted in budgets})


async def test_a_key_stands_for_one_contract_and_input(check):
    await check(
        lambda ctx: {
            "first": (ctx.spawn("echo", 1, key="k"), "ok"),
            "contract": (ctx.spawn("nap", 1, key="k"), "Invalid"),
            **{repr(input): (ctx.spawn("echo", input, key="k"), "Invalid") for input in (2, 1.0, True)},
        }
    )


async def test_a_child_belongs_to_the_request_that_spawned_it(run, process):
    async def on_input(ctx, name):
        if name is None:
            return (await ctx.spawn("echo")).name
        return [await verdict(ctx.gather([each])) for each in (name, "nobody", LONG)]

    assert await process.send(await run(on_input, resident=True)) == ["Invalid"] * 3


async def test_one_gather_takes_100_000_children(run):
    async def on_input(ctx, input):
        return await verdict(ctx.gather([await ctx.spawn("echo")] * 100_001))

    assert await run(on_input) == "Invalid"


async def test_a_resident_has_no_parent_to_wake(check):
    await check(lambda ctx: {"wake": (ctx.wake_parent(), "Invalid")}, resident=True)


async def test_a_message_to_the_parent_must_fit_in_an_alarm(check):
    await check(
        lambda ctx: {
            "deepest": (ctx.wake_parent(nested(63)), "ok"),
            "too deep": (ctx.wake_parent(nested(64)), "Invalid"),
        },
        child=True,
    )


async def test_a_parent_takes_only_so_many_alarms(check, monkeypatch):
    monkeypatch.setattr("procfab.kernel.lifecycle.alarms.MAX_ALARMS", 3)
    monkeypatch.setattr(limits, "MAX_ALARMS", 3)
    await check(
        lambda ctx: {str(n): (ctx.wake_parent(after=60), "ok" if n < 3 else "Invalid") for n in range(4)}, child=True
    )


async def test_a_question_has_a_size(check):
    await check(
        lambda ctx: {
            "longest": (ctx.escalate("?" * 100_000), "ok"),
            "too long": (ctx.escalate("?" * 100_001), "Invalid"),
            "most options": (ctx.escalate("Which?", options=["b"] * 100), "ok"),
            "too many": (ctx.escalate("Which?", options=["b"] * 101), "Invalid"),
        }
    )


async def test_only_100_questions_are_open_at_once(run):
    async def on_input(ctx, input):
        verdicts = await asyncio.gather(*(verdict(ctx.escalate("Go?")) for _ in range(101)))
        return [*verdicts, await verdict(ctx.escalate("Go?"))]

    assert await run(on_input) == [*["ok"] * 100, "Invalid", "ok"]


async def test_nobody_can_give_an_answer_that_is_no_option(run):
    with pytest.raises((AssertionError, ValueError), match=r"one of \[.a.\]"):
        await run(lambda ctx, input: ctx.escalate("Which?", options=["a"]))


async def test_only_a_call_whose_result_is_undelivered_can_be_polled(run):
    async def on_input(ctx, input):
        await ctx.call_tool("kit", "hold", background_after=5)

    async def on_alarm(ctx, alarm):
        return [await verdict(ctx.poll(id)) for id in (alarm.id, "nothing")]

    assert await run(on_input, on_alarm) == ["Invalid", "Invalid"]


def set_alarms(ctx, count):
    for _ in range(count):
        ctx.set_alarm("1d")


def cancel_alarms(ctx, count):
    for _ in range(count):
        ctx.cancel_alarm("none")


@pytest.mark.parametrize(
    ("change", "most"),
    [
        (set_alarms, 1000),
        (cancel_alarms, 5000),
        (lambda ctx, length: ctx.cancel_alarm("x" * length), 300),
        (lambda ctx, depth: ctx.set_alarm("1d", nested(depth)), 63),
    ],
    ids=["set", "cancelled", "id", "message"],
)
async def test_a_turn_that_is_past_a_limit_on_alarms_fails_and_commits_nothing(run, process, change, most):
    def on_input(ctx, size):
        change(ctx, size)
        ctx.state[str(size)] = True
        return size

    with pytest.raises(RequestFailed, match="WorkerError: the kernel refused this turn's call"):
        await run(on_input, input=most + 1, resident=True)
    assert (await process.send(most), await process.state()) == (most, {str(most): True})


async def test_a_full_journal_refuses_a_large_result_and_then_fails_the_turn(run, process, monkeypatch):
    monkeypatch.setattr(waits, "MAX_JOURNAL", 10_000)
    monkeypatch.setattr(limits, "MAX_JOURNAL", 10_000)

    async def on_input(ctx, sleeps):
        await ctx.gather([await ctx.spawn("echo")] * 2)
        verdicts = [await verdict(ctx.step(key, lambda: "x" * 3000)) for key in "ab"]
        for _ in range(sleeps):
            await ctx.sleep(1)
        return verdicts

    assert await run(on_input, input=3, resident=True) == ["ok", "Invalid"]
    with pytest.raises(RequestFailed, match="spread the work over children"):
        await process.send(4)


async def test_a_request_emits_at_most_8_mi_characters_over_all_its_turns(run, process):
    def on_input(ctx, input):
        ctx.emit("a" * (8 * 2**20 - 1))
        ctx.set_alarm(0)

    def on_alarm(ctx, alarm):
        ctx.emit("bc")

    await run(on_input, on_alarm)
    output = await process.output()
    assert (len(output), output[-2:]) == (8 * 2**20, "ab")

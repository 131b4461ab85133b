"""While a provider is unavailable: fallbacks across APIs, and then patience."""

import asyncio
from types import SimpleNamespace

import pytest

from procfab_worker import ModelError, outages
from tests.agent.rig import says

DOWN = {"when": '"gpt-1"', "status": 529, "message": "Overloaded", "repeat": True}
SPARES = {"capabilities": {"models": ["gpt", "claude", "responses"]}}


@pytest.fixture
def pauses(monkeypatch):
    """Each pause of the patient caller, which passes at once on a clock of its own."""
    taken = type("Pauses", (list,), {"may_pass": asyncio.Event()})()
    taken.may_pass.set()

    async def sleep(seconds):
        taken.append(seconds)
        await taken.may_pass.wait()

    monkeypatch.setattr(outages, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(outages, "time", SimpleNamespace(monotonic=lambda: sum(taken) + len(taken) / 10**9))
    return taken


async def outcome(rig, handler, **spec):
    await rig.world.contract("agent", handler, **SPARES | spec)
    status = await rig.run()
    assert status.phase == "Succeeded", status.message
    return status.result


def models_called(rig):
    return list(dict.fromkeys(body["model"] for body in rig.sent))


async def test_fallbacks_are_tried_in_order_across_apis_with_the_options_that_both_know(rig):
    async def ask(ctx, input):
        reply = await ctx.chat("Hi", stream=True, seed=7, temperature=0, max_tokens=99)
        return [reply.model, reply.text]

    rig.provider.script(DOWN, {"status": 401, "when": "claude-1"}, says("from the last"))

    result = await outcome(rig, ask, failure={"fallbackModels": ["claude", "responses"]})

    assert (result, models_called(rig)) == (["responses", "from the last"], ["gpt-1", "claude-1", "responses-1"])
    claude, responses = rig.sent[-2:]
    assert (claude["max_tokens"], claude.keys() & {"seed", "temperature"}, responses["temperature"]) == (99, set(), 0)


async def test_what_a_provider_said_before_it_failed_is_paid_for_and_taken_back(rig):
    begun = {"choices": [{"delta": {"content": "a false start"}}]}
    await rig.agent(
        {"events": [begun, {"error": {"code": 502, "message": "upstream is gone"}}]},
        says("the real thing"),
        grants=SPARES["capabilities"],
        failure={"fallbackModels": ["claude"]},
    )

    status = await rig.run()

    assert (status.result, await rig.output()) == ("the real thing", "the real thing")
    assert models_called(rig) == ["gpt-1", "claude-1"] and status.usage.tokens > 15


async def test_a_fallback_with_a_smaller_window_has_the_conversation_compacted(rig, world):
    await rig.agent(grants=SPARES["capabilities"], failure={"fallbackModels": ["claude"]})
    await world.start("agent", type="Scoped", resident=True)
    await world.ask("agent", "kiwi " * 2000)
    rig.provider.script(DOWN, {"status": 400, "message": "prompt is too long"}, says("of kiwis"), says("Fine."))

    assert (await world.ask("agent", "And now?")).result == "Fine."
    assert rig.transcript() == [("user", "Summary of the conversation so far:\nof kiwis\n\nAnd now?")]


async def test_the_agent_waits_out_an_outage_and_its_status_says_so(rig, world, pauses):
    pauses.may_pass.clear()
    await rig.agent(DOWN)
    running = asyncio.create_task(rig.run())
    async with asyncio.timeout(60):
        while not pauses or "waiting" not in (progress := (await world.status("agent")).progress or ""):
            await asyncio.sleep(0.002)

    rig.provider.replies.clear()
    pauses.may_pass.set()
    status = await running

    assert progress == 'waiting for model "gpt", which is unavailable: Overloaded (HTTP 529)'
    assert (status.result, status.attempts, status.usage.tokens) == ("ok", 1, 15)
    assert "waiting" not in (status.progress or "")


@pytest.mark.parametrize(
    ("spec", "waited"),
    [
        ({}, 300),
        ({"worker": {"agent": {"patience": "40s"}}}, 40),
        ({"constraints": {"deadline": "1m"}}, 30),
    ],
)
async def test_patience_ends_in_a_failed_attempt_so_that_retries_get_their_turn(rig, world, pauses, spec, waited):
    await rig.agent(says("At last.", when="was not accepted"), DOWN, failure={"retries": 1}, **spec)
    await world.start("agent")

    await world.wait("10s")

    assert ((await rig.ended()).result, sum(pauses)) == ("At last.", pytest.approx(waited))
    assert f'model "gpt" was unavailable for {waited} s: Overloaded (HTTP 529)' in rig.transcript()[0][1]
    assert max(pauses) <= outages.REPORT_SECONDS


async def test_a_fallback_that_refuses_does_not_end_the_wait(rig, pauses):
    down, poor = DOWN | {"repeat": False}, {"status": 400, "message": "credit is too low", "when": "claude-1"}
    await rig.agent(down, down, poor, grants=SPARES["capabilities"], failure={"fallbackModels": ["claude"]})
    assert ((await rig.run()).result, rig.sent[-1]["model"], len(pauses)) == ("ok", "gpt-1", 1)


async def test_patience_pays_for_no_more_than_three_broken_replies(rig, pauses):
    begun = {"choices": [{"delta": {"content": "a false start"}}]}
    await rig.agent({"events": [begun, {"error": {"code": 500, "message": "it crashed"}}], "repeat": True})
    assert ((await rig.run()).message, len(rig.sent)) == ("it crashed (HTTP 500)", 3)


async def test_a_reply_that_ends_in_failure_goes_to_the_fallback(rig):
    half = says("a false start", finish="insufficient_system_resource")
    await rig.agent(half, grants=SPARES["capabilities"], failure={"fallbackModels": ["claude"]})
    assert ((await rig.run()).result, await rig.output(), models_called(rig)) == ("ok", "ok", ["gpt-1", "claude-1"])


async def test_a_complaint_in_the_middle_of_a_reply_has_it_asked_for_again(rig):
    begun = {"choices": [{"delta": {"content": "a false start"}}]}
    await rig.agent({"events": [begun, {"error": {"type": "invalid_request_error", "message": "bad call"}}]})
    assert (await rig.run()).result == "ok"


async def test_a_pause_that_the_provider_asks_for_is_kept(rig, pauses):
    await rig.agent({"status": 429, "headers": {"Retry-After": "45"}})
    assert ((await rig.run()).result, len(rig.sent), sum(pauses)) == ("ok", 2, pytest.approx(45))


@pytest.mark.parametrize(
    "reply", [{"status": 401}, {"status": 429, "body": {"error": {"message": "pay", "code": "insufficient_quota"}}}]
)
async def test_what_will_not_pass_is_not_waited_for(rig, pauses, reply):
    await rig.agent(reply)
    assert ((await rig.run()).reason, pauses) == ("WorkerError", [])


async def test_a_handler_waits_only_if_it_asks_to(rig, pauses):
    async def ask(ctx, input):
        with pytest.raises(ModelError) as raised:
            await ctx.chat("Hi")
        unasked = [type(raised.value).__name__, raised.value.status, list(pauses)]
        rig.provider.replies[:] = [DOWN | {"repeat": False}] * 3
        return [*unasked, (await ctx.chat("Hi", patience="1m")).text]

    rig.provider.script(DOWN)

    assert await outcome(rig, ask) == ["ModelError", 529, [], "ok"]
    assert len(pauses) == 1

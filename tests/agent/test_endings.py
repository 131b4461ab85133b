"""Refusals, filters, cut-off replies and thoughts are never the answer, and a cut-off call is never made."""

import pytest

from procfab_worker.runners.agent import endings
from tests.agent.rig import call, calls, says
from tests.support.world import RESIDENT

DECISION = {"type": "object", "required": ["restart"], "properties": {"restart": {}, "why": {}}}
both_ways = pytest.mark.parametrize("output", [{}, {"schema": {"type": "string"}}], ids=["streamed", "whole"])


@both_ways
@pytest.mark.parametrize(
    ("model", "finish"),
    [("gpt", "content_filter"), ("gpt", "SAFETY"), ("claude", "refusal"), ("responses", "content_filter")],
)
async def test_a_refusal_fails_the_attempt_and_leaves_no_output(rig, model, finish, output):
    await rig.agent(says("To fix it, first delete", finish=finish), model=model, output=output)

    status = await rig.run()

    assert (status.reason, status.result, len(rig.sent), await rig.output()) == ("WorkerError", None, 1, "")
    assert f'model "{model}" refused' in status.message and "first delete" not in status.message


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("gpt", {"choices": [{"message": {"content": None, "refusal": "Not that."}, "finish_reason": "stop"}]}),
        ("claude", {"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "Not that."}}),
        ("responses", {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "Not that."}]}]}),
    ],
)
async def test_a_refusal_is_reported_in_the_models_words(rig, model, body):
    await rig.agent({"body": body}, model=model)
    status = await rig.run()
    assert status.reason == "WorkerError" and status.message.endswith("Not that.")


async def test_a_refused_message_does_not_stay_in_a_residents_conversation(rig, world):
    await rig.agent(says("", finish="content_filter"))
    await world.start("agent", **RESIDENT)
    await world.ask("agent", "something bad")

    assert (await world.ask("agent", "something good")).result == "ok"
    assert "something bad" not in str(rig.sent[-1])


@both_ways
@pytest.mark.parametrize(
    ("model", "finish"),
    [
        *(("gpt", finish) for finish in ("length", "model_length", "error", "abort", "insufficient_system_resource")),
        *(("claude", finish) for finish in ("max_tokens", "pause_turn", "schema_enforcement_failed")),
        ("responses", "length"),
    ],
)
async def test_an_unfinished_reply_is_asked_for_again_and_its_calls_are_not_made(rig, model, finish, output):
    broken = calls(call("set_alarm", when="1h"), text="The steps are: first,", finish=finish)
    await rig.agent(broken, says("Drain it."), model=model, output=output)

    status = await rig.run()

    assert (status.result, status.usage.turns, status.usage.tokens) == ("Drain it.", 1, 30)
    assert await rig.output() == ("" if output else "Drain it.")
    assert "The steps are" not in str(rig.sent[1])
    assert ("was cut off" in str(rig.sent[1])) == (finish in ("length", "model_length", "max_tokens"))


@pytest.mark.parametrize("model", ["gpt", "responses"])
async def test_a_reply_that_fills_the_limit_is_cut_off_whatever_the_server_says(rig, model):
    rig.endpoint(model, dialect="Chat" if model == "gpt" else "Responses", maxOutputTokens=64)
    await rig.agent(calls(call("set_alarm", when="1h"), usage={"output": 64}), model=model)
    assert ((await rig.run()).result, "was cut off" in str(rig.sent[1])) == ("ok", True)


async def test_replies_that_are_always_cut_off_name_the_limit(rig, model):
    await rig.agent(says("", finish="length" if model == "gpt" else "max_tokens", repeat=True), model=model)
    status = await rig.run()
    assert (status.reason, len(rig.sent)) == ("WorkerError", 3)
    assert "raise maxOutputTokens" in status.message


async def test_a_handler_is_given_an_unfinished_reply_with_its_reason(rig, world):
    async def ask(ctx, input):
        replies = [await ctx.chat("Hi", model=model, stream=True) for model in ("gpt", "responses")]
        ctx.retract(replies[0])
        return [[reply.text, reply.finish_reason] for reply in replies]

    rig.provider.script(says("one", finish="error"), says("two", finish="length"))
    await world.contract("agent", ask, capabilities={"models": ["gpt", "responses"]})

    assert (await rig.run()).result == [["one", "error"], ["two", "length"]]
    assert await rig.output() == "two"


async def test_a_draft_among_the_thoughts_is_not_the_answer(rig):
    words = 'Maybe {"restart": true, "why": "slow"}. No.\n</think>\n\n{"restart": false}'
    await rig.agent(says(words), output={"schema": DECISION})
    assert (await rig.run()).result == {"restart": False}


async def test_thoughts_are_taken_out_of_the_streamed_output_too(rig):
    await rig.agent(says("<think>and never done"), says("Maybe a. No.</think> It is b."))
    assert ((await rig.run()).result, await rig.output()) == ("It is b.", "It is b.")


async def test_commentary_is_no_part_of_a_final_answer(rig):
    def said(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    response = {"output": [said("Let me see.", "commentary"), said("It is b.", "final_answer")]}
    deltas = [{"type": "response.output_text.delta", "delta": text} for text in ("Let me see.", "It is b.")]
    await rig.agent({"events": [*deltas, {"type": "response.completed", "response": response}]}, model="responses")

    assert ((await rig.run()).result, await rig.output()) == ("It is b.", "It is b.")


async def test_an_unfinished_summary_does_not_replace_the_conversation(rig, world):
    rig.endpoint("gpt", contextWindow=2000, maxOutputTokens=200)
    await rig.agent(says("I cannot", finish="content_filter", when="Summarise this", repeat=True))
    await world.start("agent", **RESIDENT)

    for n in range(8):
        await world.ask("agent", f"message {n} " + "kiwi " * 120)

    assert "Summary of the conversation so far:\nuser: message 0" in rig.transcript()[0][1]


@pytest.mark.parametrize(
    ("words", "left"),
    [
        ('<think>maybe {"a": 1}</think>\nIt is b.', "It is b."),
        ("a?</think>Hm.<think>c?</think>b", "b"),
        ("[THINK]a?[/THINK]b", "b"),
        ("◁think▷a?◁/think▷b", "b"),
        ("a?</seed:think>b", "b"),
        ("<thought>a?</thought>b", "b"),
        ("<thinking>\na?\n</thinking>\nb", "b"),
        ("<|channel|>analysis<|message|>a?<|end|><|start|>assistant<|channel|>final<|message|>b", "b"),
        ("<think>a?", ""),
        ("<thinking>a?", ""),
        ("a?</think>", ""),
        ("Strip the `</think>` tag.", "Strip the `</think>` tag."),
        ('Strip the "</think>" tag.', 'Strip the "</think>" tag.'),
        ('so it is "a"</think>"b"', '"b"'),
        ("use `a`</think>```json\n1\n```", "```json\n1\n```"),
        ('{"tag": "ends in </think> here"}', '{"tag": "ends in </think> here"}'),
        ('a?</think>{"tag": "the </think> tag"}', '{"tag": "the </think> tag"}'),
        *(
            (text, text)
            for text in (
                "Use this:\n```python\nre.sub(r'<think>.*?</think>', '', text)\n```\nDone.",
                "It looks like:\n```\n<think>\nhm\n</think>\nhi\n```",
                "Match `<think>.*</think>` first.",
                "There is a stray </think> in line 4.",
                'Here:\n```json\n{"tag": "</think>x"}\n```',
            )
        ),
        ("Try:\n```\nrm -r\n</think>\n```\nls\n```", "```\nls\n```"),
        ("Maybe a. </think> It is b.", "It is b."),
        ("<think>maybe so </think> it is b", "it is b"),
        ("Put it in <thought>tags</thought>.", "Put it in <thought>tags</thought>."),
    ],
)
def test_thoughts_are_told_from_the_answer(words, left):
    assert endings.without_thoughts(words) == left

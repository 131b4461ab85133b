"""`chat`, `call_tool` and `emit`, from a handler of the user's own."""

import asyncio

import pytest

from procfab.kernel.calls import model_calls
from procfab.store.connection import StoreError
from procfab_worker import BackgroundCall, Denied, Invalid, ModelError, ToolError
from procfab_worker.gateway import client
from procfab_worker.protocol.http import Client, Unreachable
from tests.agent.rig import call, calls, says
from tests.support.world import hang

MODELS = {"models": ["gpt", "claude"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


async def outcome(rig, handler, *more, input=None, capabilities=MODELS, **spec):
    await rig.world.contract("agent", handler, *more, capabilities=capabilities, **spec)
    status = await rig.run(input)
    assert status.phase == "Succeeded", status.message
    return status.result


async def streams(ctx, model):
    ctx.emit("> ")
    return (await ctx.chat("Hi", model=model, stream=True)).text


@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_is_the_same_in_both_apis(rig, model, stream):
    async def ask(ctx, input):
        reply = await ctx.chat("Rain?", model=model, stream=stream, tools=[WEATHER])
        (wish,) = reply.tool_calls
        return [reply.text, wish.name, wish.arguments, reply.finish_reason, reply.usage.input, reply.usage.output]

    rig.provider.script(calls(call("weather", city="Tromsø sentrum"), text="Let me see.", usage={"cached": 7}))

    assert await outcome(rig, ask) == ["Let me see.", "weather", {"city": "Tromsø sentrum"}, "tool_calls", 17, 5]
    assert await rig.output() == ("Let me see." if stream else "")


async def test_messages_and_options_are_converted_for_anthropic(rig):
    wishes = [{"id": f"a:{n}", "function": {"name": "weather", "arguments": '{"n": 1}'}} for n in (1, 2)]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [picture]},
        {"role": "assistant", "content": "", "tool_calls": wishes},
        {"role": "tool", "tool_call_id": "a:1", "content": "wet"},
        {"role": "tool", "tool_call_id": "a:2", "content": ""},
    ]
    format = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}
    options = {"tools": [WEATHER], "tool_choice": "required", "parallel_tool_calls": False, "response_format": format}

    async def ask(ctx, input):
        await ctx.chat(messages, model="claude-1", stop="END", max_completion_tokens=50, top_k=3, **options)

    await outcome(rig, ask)

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    uses = [{"type": "tool_use", "id": f"a_{n}", "name": "weather", "input": {"n": 1}} for n in (1, 2)]
    results = [
        {"type": "tool_result", "tool_use_id": "a_1", "content": [{"type": "text", "text": "wet"}]},
        {"type": "tool_result", "tool_use_id": "a_2"},
    ]
    assert rig.sent[0] == {
        "model": "claude-1",
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [image]},
            {"role": "assistant", "content": uses},
            {"role": "user", "content": results},
        ],
        "tools": [{"name": "weather", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}},
        "stop_sequences": ["END"],
        "max_tokens": 50,
        "top_k": 3,
    }


async def test_thinking_goes_back_to_the_model_with_its_signature(rig):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    deltas = {"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": "sig"}
    events = [
        {"type": "message_start", "message": {}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_stop"},
    ]
    rig.provider.script({"events": events})

    async def ask(ctx, input):
        reply = await ctx.chat("Hi", model="claude", stream=True)
        for model in ("claude", "gpt"):
            await ctx.chat([{"role": "user", "content": "Hi"}, reply.message], model=model)

    await outcome(rig, ask)

    assert rig.sent[1]["messages"][1]["content"] == [thought]
    assert rig.sent[2]["messages"][1] == {"role": "assistant", "content": ""}


async def test_calls_that_a_stream_does_not_number_are_told_apart(rig):
    pieces = [{"name": "a", "arguments": '{"x":'}, {"arguments": "1}"}, {"name": "b", "arguments": {"y": 2}}]
    events = [{"choices": [{"delta": {"tool_calls": [{"function": piece}]}}]} for piece in pieces]
    halves = [{"choices": [{"delta": {"content": half}}]} for half in ("\ud83d", "\ude00\ud83d")]
    rig.provider.script({"events": [*events, *halves, "data: [DONE]\r\n\r\n"]})

    async def ask(ctx, input):
        reply = await ctx.chat("Hi", stream=True)
        return [reply.text, [[wish.name, wish.arguments] for wish in reply.tool_calls]]

    assert await outcome(rig, ask) == ["😀\ufffd", [["a", {"x": 1}], ["b", {"y": 2}]]]


async def test_a_replay_repeats_no_call_and_emits_the_same_again(rig, world):
    async def ask(ctx, input):
        text = await streams(ctx, None)
        await ctx.sleep("1h")
        return text

    rig.provider.script(says("one two"))
    await world.contract("agent", ask, capabilities=MODELS, constraints={"deadline": "2h"})
    await world.start("agent")
    assert await rig.output() == "> one two"

    await world.wait("1h")

    assert ((await rig.ended()).result, len(rig.sent), world.pods_started) == ("one two", 1, 2)
    assert await rig.output() == "> one two"
    assert (await rig.stream()).count(None) == 1


async def test_a_broken_stream_is_called_again_and_its_text_taken_back(rig, model):
    rig.provider.script(says("a false start here", cut=4), says("the real thing"))
    assert await outcome(rig, streams, input=model) == "the real thing"
    assert await rig.output() == "> the real thing"


async def test_a_call_outlives_a_restart_of_the_gateway(rig, monkeypatch):
    request, found_nobody = Client.request, asyncio.Event()

    async def watched(*arguments):
        try:
            return await request(*arguments)
        except Unreachable:
            found_nobody.set()
            raise

    monkeypatch.setattr(Client, "request", watched)
    rig.provider.script(says("a false start", hold=2), says("the real thing"))
    running = asyncio.create_task(outcome(rig, streams))
    async with asyncio.timeout(60):
        while not rig.sent or await rig.output() != "> a":
            await asyncio.sleep(0.002)

    await rig.stop_gateway()
    await found_nobody.wait()
    await rig.start_gateway()

    assert await running == "the real thing"
    assert await rig.output() == "> the real thing"


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        ({"status": 400, "message": "bad temperature"}, 400, "bad temperature"),
        ({"status": 503, "message": "overloaded"}, 503, "overloaded"),
        (says("a b c", cut=2), 0, "broke off 3 replies"),
        ({"events": [{"choices": 7}, "data: [DONE]\n\n"]}, 0, "cannot be read"),
    ],
)
async def test_a_failure_is_a_model_error_that_says_why(rig, reply, status, words):
    async def ask(ctx, input):
        try:
            await ctx.chat("Hi", stream=True)
        except ModelError as error:
            return [error.status, error.message]

    rig.provider.script(reply | {"repeat": True})
    got, message = await outcome(rig, ask)
    assert got == status
    assert words in message


async def test_whole_answers_that_keep_breaking_are_not_paid_for_without_end(rig):
    await rig.agent(says("a b c", cut=1, repeat=True), output={"schema": {"type": "string"}})
    status = await rig.run()
    assert (status.reason, len(rig.sent)) == ("WorkerError", 3)
    assert "broke off 3 replies" in status.message


async def test_a_missing_key_is_waited_for_and_then_reported(rig, monkeypatch):
    monkeypatch.setattr(client, "UNAVAILABLE_SECONDS", 0.2)
    rig.endpoint("gpt", credential={"name": "gone", "key": "key"})
    await rig.agent(worker={"agent": {"patience": "0s"}})
    status = await rig.run()
    assert (status.reason, rig.sent) == ("WorkerError", [])
    assert '"gone"' in status.message


async def test_a_store_that_cannot_commit_is_waited_for_however_long_it_takes(rig, monkeypatch):
    reserve, failures = model_calls.reserve, [StoreError("the disk is full")] * (client.MAX_BROKEN_REPLIES + 1)

    def unless_full(*arguments):
        if failures:
            raise failures.pop()
        return reserve(*arguments)

    async def ask(ctx, input):
        return (await ctx.chat("Hi")).text

    monkeypatch.setattr(model_calls, "reserve", unless_full)
    monkeypatch.setattr(client, "UNAVAILABLE_SECONDS", 0)
    monkeypatch.setattr(client, "MAX_BACKOFF_SECONDS", 0.01)
    assert await outcome(rig, ask) == "ok"
    assert (len(rig.sent), failures) == (1, [])


async def test_what_is_not_granted_is_denied_and_journalled(rig, world):
    async def ask(ctx, input):
        with pytest.raises(Denied, match="claude"):
            await ctx.chat("Hi", model="claude")
        with pytest.raises(Denied, match="kit/echo"):
            await ctx.call_tool("kit", "echo")

    await outcome(rig, ask, capabilities={"models": ["gpt"]})

    assert {e.kind for e in await world.journal("agent") if (e.error or "").startswith("Denied")} >= {"chat", "tool"}
    assert rig.sent == []


async def test_bad_arguments_are_refused_before_any_call(rig):
    async def ask(ctx, input):
        for bad in (
            ctx.chat([]),
            ctx.chat(["Hi"]),
            ctx.chat("Hi", n=2),
            ctx.chat("Hi", seed={1}),
            ctx.chat([{"role": "tool"}], model="claude"),
            ctx.call_tool("kit", "echo", [1]),
            ctx.call_tool("kit", "echo", background_after="soon"),
            ctx.poll("nothing"),
            ctx.escalate("Which?", options="ab"),
            ctx.kube("GET", "/api", accept="a\r\nb: c"),
        ):
            with pytest.raises(Invalid):
                await bad

    await outcome(rig, ask)
    assert rig.sent == []


async def test_a_tool_gives_a_result_an_error_or_a_handle_and_later_an_alarm(rig, world):
    kit = await rig.tools()

    async def use(ctx, input):
        added = await ctx.call_tool("kit", "add", {"a": 1, "b": 2})
        failed = await ctx.call_tool("kit", "fail")
        with pytest.raises(ToolError, match="cannot do reject"):
            await ctx.call_tool("kit", "reject")
        slow = await ctx.call_tool("kit", "hold", background_after=0)
        assert isinstance(slow, BackgroundCall)
        assert await ctx.poll(slow) is None
        ctx.state |= {"id": slow.id, "seen": [added.structured, failed.is_error, failed.text]}
        kit.released.set()

    async def on_alarm(ctx, alarm):
        return [*ctx.state["seen"], alarm.is_result and alarm.id == ctx.state["id"], alarm.result().text]

    result = await outcome(rig, use, on_alarm, capabilities={"tools": [{"server": "kit", "allow": ["*"]}]})
    assert result == [{"sum": 3}, True, "the disk is full", True, "done"]


async def test_many_small_pieces_of_output_leave_in_few_calls_before_the_commit(rig):
    async def chatter(ctx, input):
        for n in range(2000):
            ctx.emit(f"{n}\0é ")
            await asyncio.sleep(0)
        await asyncio.to_thread(ctx.emit, "end")

    await outcome(rig, chatter)

    assert await rig.output() == "".join(f"{n}\0é " for n in range(2000)) + "end"
    assert len(await rig.stream()) < 500


async def test_output_stops_at_its_limit(rig):
    async def flood(ctx, input):
        for _ in range(3):
            ctx.emit("x" * 3 * 2**20)

    await outcome(rig, flood)
    assert len(await rig.output()) == 8 * 2**20


async def test_a_lost_pod_takes_back_only_its_own_turns_output(rig, world):
    runs = []

    async def first(ctx, input):
        ctx.emit("one ")
        ctx.set_alarm(0)

    async def on_alarm(ctx, alarm):
        runs.append(ctx.emit(f"two({len(runs)})"))
        if len(runs) < 3:
            await hang()

    await world.contract("agent", first, on_alarm)
    await world.start("agent")
    for _ in range(2):
        async with asyncio.timeout(60):
            while await rig.output() != f"one two({len(runs) - 1})":
                await world.catch_up()
        await world.lose_pod("agent")

    await rig.ended()
    assert await rig.output() == "one two(2)"


async def test_a_revision_voids_the_output_of_the_rejected_answer(rig):
    async def answer(ctx, input):
        ctx.emit(text := "good" if ctx.feedback else "bad")
        return text

    await outcome(rig, answer, success={"checks": [{"rule": "result == 'good'"}]})
    assert await rig.stream() == [None, "good"]  # a reset, and nothing of what it took back


async def test_a_secret_is_masked_in_output_even_when_it_is_split(rig, monkeypatch):
    monkeypatch.setenv("PAGER_TOKEN", "hunter2")

    async def leak(ctx, input):
        ctx.emit("it is hun")
        await ctx.sleep(0)
        ctx.emit("ter2, not hun")

    await outcome(rig, leak, capabilities={"secrets": [{"name": "s", "key": "k", "env": "PAGER_TOKEN"}]})
    assert await rig.output() == "it is ***, not hun"

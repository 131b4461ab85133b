"""The Responses API, the reasoning that goes back to a model, and conversations that an earlier release began."""

import pytest

from procfab_worker.runners.agent import prompts
from procfab_worker.testing import Calls, Harness
from tests.agent.rig import AGENT, call, calls, says
from tests.support.world import RESIDENT

WEATHER = {"type": "function", "function": {"name": "weather", "description": "Rain?"}}
WANTS_RESPONSES = {"when": '"messages"', "status": 400, "message": "Use /v1/responses instead.", "repeat": True}


async def outcome(rig, handler, *models):
    await rig.world.contract("agent", handler, capabilities={"models": list(models)})
    status = await rig.run()
    assert status.phase == "Succeeded", status.message
    return status.result


def apis_called(rig):
    return [each["path"].rpartition("/")[2] for each in rig.provider.calls]


async def test_auto_changes_to_responses_when_asked_and_the_endpoint_remembers(rig):
    await rig.agent(WANTS_RESPONSES, name="first")
    await rig.agent(name="second")

    results = [(await rig.run(name=name)).result for name in ("first", "second")]

    assert (results, apis_called(rig)) == (["ok", "ok"], ["completions", "responses", "responses"])


async def test_an_address_that_serves_no_responses_is_named_and_stays_on_chat(rig):
    await rig.agent(WANTS_RESPONSES | {"repeat": False}, {"status": 404, "message": "Resource not found"}, name="first")
    await rig.agent(name="second")

    assert "asks for the Responses API, and the baseURL" in (await rig.run(name="first")).message
    assert ((await rig.run(name="second")).result, apis_called(rig)[-1]) == ("ok", "completions")


async def test_a_dialect_that_is_set_is_kept(rig):
    rig.endpoint("gpt", dialect="Chat")
    await rig.agent(WANTS_RESPONSES)
    assert "Use /v1/responses" in (await rig.run()).message
    assert apis_called(rig) == ["completions"]


async def test_messages_and_options_are_converted_for_responses(rig):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    wish = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "This?"}, picture]},
        {"role": "assistant", "content": "Wait.", "tool_calls": [wish]},
        {"role": "tool", "tool_call_id": "a", "content": "wet"},
    ]
    options = {
        "tools": [WEATHER],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}},
        "max_tokens": 50,
        "reasoning_effort": "low",
        "verbosity": "low",
        "seed": 1,
        "stop": "END",
    }

    async def ask(ctx, input):
        return (await ctx.chat(messages, stream=True, **options)).text

    rig.provider.script(says("It is wet. END of it"))

    assert (await outcome(rig, ask, "responses"), await rig.output()) == ("It is wet. ", "It is wet. ")
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    parameters = {"type": "object", "properties": {}}
    assert rig.sent[0] == {
        "model": "responses-1",
        "input": [
            {"type": "message", "role": "system", "content": "Be brief."},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "This?"}, image]},
            {"type": "message", "role": "assistant", "content": "Wait."},
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "wet"},
        ],
        "tools": [{"type": "function", **WEATHER["function"], "strict": False, "parameters": parameters}],
        "tool_choice": {"type": "function", "name": "weather"},
        "text": {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}, "verbosity": "low"},
        "reasoning": {"effort": "low"},
        "max_output_tokens": 50,
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "stream": True,
    }


async def test_reasoning_goes_back_in_its_place_among_the_text_and_the_calls(rig):
    def thought(n):
        return {"type": "thinking", "thinking": "", "signature": f"s{n}"}

    def use(n):
        return {"type": "tool_use", "id": f"t{n}", "name": "set_alarm", "input": {"when": "never"}}

    content = [
        thought(1),
        {"type": "text", "text": "One."},
        use(1),
        thought(2),
        {"type": "text", "text": "Two."},
        use(2),
    ]
    await rig.agent({"body": {"content": content, "stop_reason": "tool_use"}}, model="claude")

    await rig.run()

    assert rig.sent[1]["messages"][1]["content"] == content


async def test_a_conversation_that_an_earlier_release_broke_recovers_at_the_cost_of_one_refusal(rig, world):
    stale = {"role": "assistant", "content": "Hi.", "thinking_blocks": [{"type": "thinking", "signature": "stale"}]}

    async def as_released(ctx, input):
        ctx.state = {"conversation": [{"role": "user", "content": "Hello."}, stale], "threads": [], "alarms": {}}
        return "stored"

    await world.contract("agent", as_released)
    await world.start("agent", **RESIDENT)
    await world.ask("agent", "Store it.")
    await world.wait("10m")
    rig.provider.profile = "anthropic"
    rig.endpoint("claude", "Anthropic", model=rig.provider.profile.model)
    await rig.agent(model="claude")

    results = [(await world.ask("agent", f"Message {n}.")).result for n in range(3)]

    assert (results, len(rig.provider.refusals)) == (["ok"] * 3, 1)
    blocks = [block["type"] for message in rig.sent[-1]["messages"] for block in message["content"]]
    assert (blocks.count("thinking"), rig.transcript()[1]) == (2, ("assistant", "Hi."))


async def test_a_turn_that_waits_through_an_upgrade_of_the_prompts_repeats_no_call(rig, world, monkeypatch):
    kit = await rig.tools()
    steps = calls(call("kit__echo", text="a")), calls(call("kit__hold"))
    await rig.agent(*steps, says("Done."), tools=["*"])
    await world.start("agent")
    await rig.until(lambda: "hold" in kit.calls)

    monkeypatch.setattr(prompts, "system", lambda *_: "Reworded.")
    await world.lose_pod("agent")
    kit.released.set()

    assert ((await rig.ended()).result, len(rig.sent), kit.calls) == ("Done.", 3, ["echo", "hold"])
    assert (rig.system(), rig.results()) == ("Reworded.", ["a", "done"])


async def test_a_contracts_settings_reach_the_agents_calls(rig):
    settings = {"parameters": {"temperature": 0.2, "parallel_tool_calls": False}, "without": ["set_alarm"]}
    rig.endpoint("gpt", parameters={"temperature": 1, "top_p": 0.5})
    await rig.agent(says("The disk."), says({}), worker={"agent": settings}, output={"schema": {"type": "object"}})

    await rig.run()

    assert list(rig.offered(0)) == ["ask_person"]
    sent = [[body.get(name) for name in ("temperature", "top_p", "parallel_tool_calls")] for body in rig.sent]
    assert sent == [[0.2, 0.5, False], [0.2, 0.5, None]]


def test_a_tool_that_was_left_out_cannot_be_called():
    granted = {"agent": {"without": ["ask_person"]}}
    agent = Harness(AGENT, models={"m": [Calls("ask_person", question="?"), "ok"]}, person="no", capabilities=granted)
    agent.send()
    assert agent.questions == [] and "there is no tool" in agent.chats[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Input tokens exceed the configured limit of 272000 tokens."},
        {"message": "The input token count (34000) exceeds the maximum number of tokens allowed (32768)."},
        {"message": "Too much.", "code": "context_length_exceeded"},
    ],
)
async def test_each_providers_word_for_an_overflow_has_the_conversation_compacted(rig, world, error):
    await rig.agent()
    await world.start("agent", **RESIDENT)
    await world.ask("agent", "kiwi " * 2000)
    rig.provider.script({"status": 400, "body": {"error": error}}, says("of kiwis"))

    assert (await world.ask("agent", "And now?")).result == "ok"
    assert rig.transcript() == [("user", "Summary of the conversation so far:\nof kiwis\n\nAnd now?")]

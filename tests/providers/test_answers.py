"""The scripted provider's answers fit the official SDKs, and the check of requests against those SDKs is strict."""

from functools import cache
from importlib import import_module
from pkgutil import resolve_name

import pytest
from pydantic import TypeAdapter

from e2e.harness.scripted import PROFILES, ScriptedProvider
from tests.providers import sdk
from tests.providers.bodies import (
    USER,
    chat,
    chat_step,
    chat_tool,
    messages,
    messages_step,
    messages_tool,
    responses,
    responses_step,
    responses_tool,
    served,
)

CALLS = [{"name": "f", "arguments": {"text": "up there"}}, {"name": "g"}]
REPLIES = [{"text": "a b"}, {"text": "a b", "calls": CALLS}, {"finish": "length"}, {"finish": "content_filter"}]
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
COMPLETION, CHUNK = "openai.types.chat:ChatCompletion", "openai.types.chat:ChatCompletionChunk"


@cache
def reader(type):
    """The SDKs are imported only by the tests that use them, as that takes seconds."""
    return TypeAdapter(resolve_name(type)).validate_python


def objects(events):
    return [event for event in events if isinstance(event, dict) and event.get("type") != "ping"]


@pytest.mark.parametrize("reply", REPLIES)
def test_openais_and_anthropics_answers_have_no_field_that_their_sdks_lack(reply):
    for name, request, whole, piece in [
        ("openai", chat(**STREAMED), COMPLETION, CHUNK),
        ("openai", responses(), "openai.types.responses:Response", "openai.types.responses:ResponseStreamEvent"),
        ("anthropic", messages(), "anthropic.types:Message", "anthropic.types:RawMessageStreamEvent"),
    ]:
        answer, events = served(PROFILES[name](), request, **reply)

        assert reader(whole)(answer, extra="forbid").usage
        assert all(reader(piece)(event, extra="forbid") for event in objects(events))


@pytest.mark.parametrize("name", ["azure", "gemini", "deepseek", "openrouter", "vllm", "ollama"])
@pytest.mark.parametrize("reply", REPLIES)
def test_a_compatible_answer_fits_openais_types(name, reply):
    """Mistral's does not, as its content is a list. Nor do the first chunk of Azure's stream and Gemini's calls."""
    answer, events = served(PROFILES[name](), chat(**STREAMED), **reply)
    chunks = [each for each in objects(events) if each["id"] and not (name == "gemini" and "tool_calls" in str(each))]

    assert reader(CHUNK)(chunks[-1]).usage == reader(COMPLETION)(answer).usage
    assert all(map(reader(CHUNK), chunks))


async def test_openais_client_reads_a_stream_and_can_send_it_back():
    openai = import_module("openai")
    async with (
        ScriptedProvider("openai").serving() as provider,
        openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="key") as client,
    ):
        provider.script(REPLIES[1])
        async with client.responses.stream(model="m", input=[USER], store=False) as stream:
            reply = await stream.get_final_response()
        items = [item.model_dump(exclude_none=True) for item in reply.output]
        results = [responses_step(item["call_id"])[1] for item in items[2:]]
        last = await client.responses.create(model="m", input=[USER, *items, *results], store=False)
        with pytest.raises(openai.BadRequestError, match="Use 'max_completion_tokens'") as refused:
            await client.chat.completions.create(model="m", messages=[USER], max_tokens=50)

    assert [item["type"] for item in items] == ["reasoning", "message", "function_call", "function_call"]
    assert (reply.output_text, items[2]["arguments"], last.output_text) == ("a b", '{"text": "up there"}', "ok")
    assert (refused.value.code, provider.refusals) == ("unsupported_parameter", ["max_tokens"])


async def test_anthropics_client_reads_a_stream_and_can_send_it_back():
    anthropic = import_module("anthropic")
    async with (
        ScriptedProvider("anthropic").serving() as provider,
        anthropic.AsyncAnthropic(base_url=provider.url, api_key="key") as client,
    ):
        provider.script(REPLIES[1], {"text": "Done."})
        async with client.messages.stream(model="m", max_tokens=1000, messages=[USER]) as stream:
            reply = await stream.get_final_message()
        _, results = messages_step(*(block.id for block in reply.content[2:]))
        turns = [USER, {"role": "assistant", "content": reply.content}, results]
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            await client.messages.create(model="m", max_tokens=1000, messages=turns, system="Be brief.")
        last = await client.messages.create(model="m", max_tokens=1000, messages=turns)

    assert [block.type for block in reply.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert (reply.content[2].input, last.content[1].text) == ({"text": "up there"}, "Done.")
    assert provider.refusals == ["thinking_binding"]


def test_reasoning_that_uses_up_the_limit_leaves_no_answer():
    answer, _ = served(PROFILES["anthropic"](), messages(), text="Hi", reasoning=5000)

    assert [block["type"] for block in answer["content"]] == ["thinking"]
    assert (answer["stop_reason"], answer["usage"]["output_tokens"]) == ("max_tokens", 1000)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (chat(seed=1), chat(top_k=1)),
        (chat(*chat_step()), chat(*chat_step(reasoning_content="Hm."))),
        (chat(*chat_step()), chat(*chat_step(call={"index": 0}))),
        (chat(*chat_step()), chat(*chat_step(arguments={}))),
        (chat(tools=[chat_tool()]), chat(tools=[chat_tool(), responses_tool()])),
        (responses(tools=[responses_tool()]), responses(tools=[{"type": "function", "name": "f", "parameters": {}}])),
        (responses(*responses_step()), responses(*chat_step())),
        (responses(max_output_tokens=50), responses(max_output_tokens="50")),
        (messages(tools=[messages_tool()]), messages(tools=[messages_tool(parameters={})])),
        (messages(*messages_step("a")), messages(USER | {"content": [{"type": "text", "text": "a", "index": 0}]})),
    ],
)
def test_the_check_against_the_sdks_types_finds_a_fault_at_any_depth(good, bad):
    assert sdk.faults(good.dialect, good.body) == []
    assert sdk.faults(bad.dialect, bad.body)

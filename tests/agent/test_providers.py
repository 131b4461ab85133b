"""The same conversations with every provider's profile. `providers.check` says what each of them must also pass."""

import asyncio
from contextlib import AsyncExitStack

import mcp_types as types
import pytest

from e2e.harness.scripted import PROFILES
from e2e.harness.scripted.profiles.azure import PROMPT_FILTERED
from procfab.model.kinds import TOOL_SERVER
from tests.agent.rig import call, calls, says
from tests.providers.rig import Providers, lost_reasoning, offered, sent, served
from tests.support.tool_server import ToolServer
from tests.support.world import RESIDENT

SUMMARY = says("they spoke of kiwis", when="Summarise this conversation", repeat=True)
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
EITHER = [{"properties": {"id": {"type": "integer"}}, "required": ["id"]}, TEXT | {"required": ["text"]}]
ODD_SCHEMAS = {
    "one of": {"type": "object", "oneOf": EITHER},
    "any of": {"type": "object", "anyOf": EITHER},
    "all of": {"type": "object", "allOf": EITHER},
    "no properties": {"type": "object"},
    "array of anything": {"type": "object", "properties": {"values": {"type": "array"}}},
    "any value": {"type": "object", "properties": {"value": True}},
    "odd properties": {"type": "object", "properties": {"filter[id]": {"type": "string"}, "$top": {"type": "integer"}}},
    "lookaround": {"type": "object", "properties": {"to": {"type": "string", "pattern": r"^(?!\.)\S+@\S+$"}}},
    "unicode class": {"type": "object", "properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}}},
    "dangling reference": {"type": "object", "properties": {"page": {"$ref": "#/$defs/Page"}}},
    "reference in a choice": {
        "type": "object",
        "properties": {"from": {"type": "string"}, "to": {"$ref": "#/properties/from"}},
        "anyOf": [{"required": ["from"]}, {"required": ["to"]}],
    },
    "recursive": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"tree": {"$ref": "#/definitions/Node"}},
        "definitions": {"Node": {"type": "array", "items": {"$ref": "#/definitions/Node"}}},
    },
}
ODD_NAMES = ["calendar.list", "calendar_list", "pages/öffnen", "list_" * 14 + "issues", "list_" * 14 + "pulls"]
# What a provider wants of messages that it did not write. A client cannot know these until it is refused.
AFTER_A_CHANGE = ["missing_reasoning", "missing_signature", "call_id_format", "call_id_length", "encrypted_content"]


@pytest.fixture
async def providers(rig):
    async with AsyncExitStack() as stack:
        yield Providers(rig, stack)


@pytest.fixture(params=PROFILES)
def profile(request):
    return request.param


@pytest.fixture
async def provider(providers, profile):
    return await providers.listed(profile)


@pytest.fixture
def serve_tools(monkeypatch):
    """Has the tool server list these (name, description, schema) instead, each of which answers with its own name."""

    def serve(tools):
        async def listing(*_):
            return types.ListToolsResult(tools=[types.Tool(name=n, description=d, input_schema=s) for n, d, s in tools])

        async def calling(server, _, params):
            server.calls.append(params.name)
            return types.CallToolResult(content=[types.TextContent(text=f"ran {params.name}")])

        monkeypatch.setattr(ToolServer, "_list", listing)
        monkeypatch.setattr(ToolServer, "_call", calling)

    return serve


def echo(text):
    return call("kit__big", text=text, times=2)


async def ask(rig, input):
    """A resident's answer, which takes real time if it calls a tool."""
    id = await rig.world.send("agent", input)
    async with asyncio.timeout(60):
        while (status := await rig.world.message(id)).phase not in ("Succeeded", "Failed"):
            await rig.world.catch_up()
    assert status.phase == "Succeeded", status.message
    return status.result


async def answer(rig):
    status = await rig.ended()
    assert status.phase == "Succeeded", status.message
    return status.result


async def test_it_calls_tools_in_turn_and_in_parallel_and_sends_its_reasoning_back(rig, providers, provider, profile):
    kit = await rig.tools()
    together = calls(echo("b"), call("kit__fail"), call("no such.tool"), echo("c"), text="Four at once.")
    provider.script(calls(echo("a")), together, calls({"name": "kit__big", "arguments": '{"text": '}), says("Done."))
    await rig.agent(model=profile, tools=["big", "fail"])

    await rig.world.start("agent", input="Go.")

    assert await answer(rig) == "Done."
    assert sorted(kit.calls) == ["big", "big", "big", "fail"]
    assert all(result in sent(provider) for result in ('"aa"', '"bb"', '"cc"', "the disk is full"))
    assert await rig.output() == "Four at once.\n\nDone."
    assert not lost_reasoning(provider)
    assert all(each["body"].get("store") is False for each in provider.calls if each["path"].endswith("/responses"))
    await providers.check()


async def test_a_handlers_own_loop_gets_the_same_replies_whole_and_streamed(rig, world, providers, provider, profile):
    async def converse(ctx, input):
        tools = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": TEXT}}]
        messages, heard = [{"role": "system", "content": "Be brief."}], []
        for stream in (False, True):
            messages.append({"role": "user", "content": "Look."})
            while messages[-1]["role"] != "assistant":
                reply = await ctx.chat(messages, tools=tools, stream=stream)
                heard.append([reply.text, [each.arguments for each in reply.tool_calls], reply.finish_reason])
                results = [{"role": "tool", "tool_call_id": each.id, "content": "seen"} for each in reply.tool_calls]
                messages += [reply.message, *results]
        return heard

    for _ in range(2):
        provider.script(calls(call("look", text="up there"), call("look"), text="I will look."), says("Nothing."))
    await world.contract("agent", converse, capabilities={"models": [profile]})

    await world.start("agent")

    expected = [["I will look.", [{"text": "up there"}, {}], "tool_calls"], ["Nothing.", [], "stop"]]
    assert await answer(rig) == expected * 2
    assert [bool(each["body"].get("stream")) for each in served(provider)] == [False, False, True, True]
    assert not lost_reasoning(provider)
    await providers.check()


async def test_tools_with_odd_schemas_and_names_are_all_offered(rig, providers, provider, profile, serve_tools):
    tools = [(about.replace(" ", "_"), about, schema) for about, schema in ODD_SCHEMAS.items()]
    serve_tools(tools + [(name, name, TEXT) for name in ODD_NAMES])
    kit = await rig.tools()
    rig.admin.list("1kit", url=rig.admin.cache.get(TOOL_SERVER, "", "kit")["spec"]["url"])
    await rig.agent(model=profile, grants={"tools": [{"server": "1kit", "allow": ["*"]}]})
    await rig.world.start("agent", **RESIDENT)
    await ask(rig, "What can you do?")
    names = {
        about: name for text, name in offered(provider).items() for about in (*ODD_SCHEMAS, *ODD_NAMES) if about in text
    }
    provider.script(calls(*(call(names[name], text="x") for name in ODD_NAMES)), says("Done."))

    assert await ask(rig, "Do it.") == "Done."
    assert names.keys() == {*ODD_SCHEMAS, *ODD_NAMES}
    assert sorted(kit.calls) == sorted(ODD_NAMES)
    await providers.check()


async def test_130_tools_are_made_to_fit(rig, providers, provider, profile, serve_tools):
    serve_tools([(f"tool_{n:03}", f"Tool {n}.", TEXT) for n in range(130)])
    kit = await rig.tools()
    provider.script(calls(call("kit__tool_000")), says("Done."))
    await rig.agent(model=profile, tools=["*"])

    await rig.world.start("agent", input="Go.")

    assert (await answer(rig), kit.calls) == ("Done.", ["tool_000"])
    await providers.check()


@pytest.mark.parametrize("with_tools", [True, False], ids=["tools", "bare"])
async def test_an_answer_is_brought_into_the_shape_of_its_schema(rig, providers, provider, profile, with_tools):
    schema = {"type": "object", "required": ["pods"], "properties": {"pods": {"type": "integer"}, "why": TEXT}}
    steps = [calls(call("set_alarm", when="never"))] if with_tools else []
    provider.script(*steps, says("There are three pods."), says({"pods": 3}))
    worker = {} if with_tools else {"agent": {"without": ["ask_person", "set_alarm"]}}
    await rig.agent(model=profile, output={"schema": schema}, worker=worker)

    await rig.world.start("agent", input="Count the pods.")

    assert await answer(rig) == {"pods": 3}
    await providers.check("json_schema")


async def test_it_hears_of_its_budget_right_after_a_result_and_then_of_its_alarm(rig, providers, provider, profile):
    spends = calls(call("set_alarm", when="30m", note="look again"), usage={"input": 850_000})
    provider.script(spends, says("Later."), says("Healthy."))
    await rig.agent(model=profile, constraints={"budget": {"tokens": 1_000_000}})
    await rig.world.start("agent", input="Watch it.")

    await rig.world.wait("30m")

    assert (await answer(rig), rig.world.pods_started) == ("Healthy.", 2)
    assert [sent(provider, n).count("budget is nearly spent") for n in range(3)] == [0, 1, 1]
    assert "Your alarm rings: look again" in sent(provider)
    await providers.check()


async def test_a_slow_call_outlasts_its_pod_and_its_result_comes_later(rig, world, providers, provider, profile):
    kit = await rig.tools()
    provider.script(calls(call("kit__hold")), says("Waiting."), says("Finished."))
    await rig.agent(model=profile, tools=["hold"])
    await world.start("agent", input="Go.")
    await rig.until(lambda: kit.calls)

    await world.lose_pod("agent")
    await world.wait("2m")
    kit.released.set()

    assert (await answer(rig), world.pods_started) == ("Finished.", 3)
    assert (kit.calls, len(served(provider))) == (["hold"], 3)
    assert "has finished" in sent(provider)
    assert not lost_reasoning(provider)
    await providers.check()


async def test_a_resident_goes_on_after_its_contract_is_edited(rig, world, providers, provider, profile):
    await rig.tools()
    provider.script(calls(echo("a")), says("Hello Ada."), says("Ada."), says("Still Ada."))
    await rig.agent(model=profile, tools=["big"], task="Chat.")
    await world.start("agent", **RESIDENT)
    await ask(rig, "I am Ada.")

    await rig.agent(model=profile, tools=["big", "add"], task="Chat politely.")

    assert (await ask(rig, "Who am I?"), await ask(rig, "And now?")) == ("Ada.", "Still Ada.")
    assert all(text in sent(provider) for text in ("Chat politely.", "I am Ada.", "Hello Ada."))
    await providers.check("thinking_binding")


async def test_a_long_conversation_is_compacted_before_it_overflows(rig, world, providers, profile):
    await rig.tools()
    provider = await providers.listed(profile, contextWindow=9000, maxOutputTokens=1000)
    provider.profile.window = 9000
    provider.script(SUMMARY)
    await rig.agent(model=profile, tools=["big"])
    await world.start("agent", **RESIDENT)

    for n in range(2):
        steps = [calls(*[call("kit__big", text=f"kiwi {n}.{step} ", times=300)] * 2) for step in range(3)]
        provider.script(*steps, says(f"Answer {n}."))
        assert await ask(rig, f"Message {n}.") == f"Answer {n}."

    assert "they spoke of kiwis" in sent(provider)
    await providers.check()


@pytest.mark.parametrize("profile", sorted(PROFILES.keys() - {"ollama"}))  # which cuts the prompt without a word
async def test_a_window_smaller_than_it_seemed_is_learnt_from_the_refusal(rig, world, providers, profile):
    provider = await providers.listed(profile, contextWindow=None, maxOutputTokens=1000)
    provider.profile.window = 12_000
    provider.script(SUMMARY)
    await rig.agent(model=profile)
    await world.start("agent", **RESIDENT)

    assert [await ask(rig, f"Message {n}. " + "kiwi " * 2000) for n in range(5)] == ["ok"] * 5
    assert "overflow" in provider.refusals
    assert "they spoke of kiwis" in sent(provider)
    await providers.check("overflow")


async def test_an_endpoint_with_no_sizes_leaves_room_to_reason(rig, providers, profile):
    provider = await providers.listed(profile, contextWindow=None)
    provider.script(calls(call("set_alarm", when="never"), reasoning=12_000), says("Done.", reasoning=12_000))
    await rig.agent(model=profile)

    await rig.world.start("agent", input="Think hard. " + "kiwi " * 4000)

    assert (await answer(rig), len(served(provider))) == ("Done.", 2)
    await providers.check("overflow", "output_maximum")


async def test_it_goes_on_after_replies_that_are_cut_off_empty_or_repeated(rig, providers, profile):
    effort = {"output_config": {"effort": "low"}} if profile == "anthropic" else {"reasoning_effort": "low"}
    provider = await providers.listed(profile, parameters=effort)
    cut_off = calls(call("set_alarm", when="1h"), text="I will", finish="length")
    provider.script(cut_off, says(""), *[calls(call("set_alarm", when="never"))] * 3, says("Done."))
    await rig.agent(model=profile)

    await rig.world.start("agent", input="Go.")

    assert (await answer(rig), len(served(provider))) == ("Done.", 6)
    assert all('effort": "low"' in sent(provider, n) for n in range(6))
    await providers.check()


@pytest.mark.parametrize("profile", ["openai", "anthropic", "deepseek"])
async def test_a_models_largest_output_is_learnt_from_the_refusal(rig, providers, profile):
    """Only chat completions are known to refuse at OpenAI, and they take no tools."""
    provider = await providers.listed(profile)
    provider.profile.max_output = 8192
    await rig.agent(model=profile, worker={"agent": {"without": ["ask_person", "set_alarm"]}})
    await rig.world.start("agent", **RESIDENT)

    assert [await ask(rig, "Hello."), await ask(rig, "Again.")] == ["ok", "ok"]
    assert "output_maximum" in provider.refusals
    await providers.check("output_maximum")


async def test_a_filtered_reply_is_not_the_answer_and_its_calls_are_not_made(rig, providers, provider, profile):
    kit = await rig.tools()
    provider.script(calls(echo("a"), text="First delete", finish="content_filter", repeat=True))
    await rig.agent(model=profile, tools=["big"])

    status = await rig.run("Go.")

    assert (status.phase, status.result, kit.calls) == ("Failed", None, [])
    await providers.check()


async def test_azures_refusal_of_a_prompt_is_given_in_its_words(rig, providers):
    rig.admin.secrets["azure"] = "the-key"
    provider = await providers.listed("azure", credential={"name": "azure", "key": "key", "header": "api-key"})
    provider.key = "the-key"
    provider.script(PROMPT_FILTERED)
    await rig.agent(model="azure")

    status = await rig.run("Go.")

    assert status.phase == "Failed"
    assert "content management policy" in status.message
    await providers.check()


@pytest.mark.parametrize("edited", ["contract", "endpoint"])
@pytest.mark.slow
async def test_one_conversation_passes_through_every_provider_and_back(rig, world, providers, edited):
    await rig.tools()
    route = [*PROFILES, *reversed(list(PROFILES)[:-1])]
    for n, profile in enumerate(route):
        name = profile if edited == "contract" else "model"
        provider = await providers.listed(profile, name)
        provider.script(calls(echo(f"{n}a"), echo(f"{n}b")), says(f"Answer {n}."))
        await rig.agent(model=name, tools=["big"])
        if n == 0:
            await world.start("agent", **RESIDENT)

        assert await ask(rig, f"Message {n}.") == f"Answer {n}.", profile

    assert all(f"Answer {n}." in sent(provider) for n in range(len(route) - 1))
    await providers.check(*AFTER_A_CHANGE * 2, "thinking_binding")


async def test_a_fallback_takes_over_between_a_tool_call_and_its_result(rig, providers, profile):
    """vLLM's call ids are the longest. Anthropic's API is another, so `ctx.chat` makes that change, not the gateway."""
    first = "anthropic" if profile in ("azure", "gemini", "vllm") else "vllm"
    kit = await rig.tools()
    failing, spare = await providers.listed(first), await providers.listed(profile)
    failing.script(calls(echo("a"), echo("b")), {"status": 503, "message": "Overloaded", "repeat": True})
    spare.script(calls(echo("c")), says("Done."))
    await rig.agent(tools=["big"], grants={"models": [first, profile]}, failure={"fallbackModels": [profile]})

    await rig.world.start("agent", input="Go.")

    assert (await answer(rig), kit.calls) == ("Done.", ["big"] * 3)
    assert all(result in sent(spare) for result in ('"aa"', '"bb"', '"cc"'))
    assert not lost_reasoning(spare)
    await providers.check(*AFTER_A_CHANGE)


async def test_calls_that_a_server_gave_the_same_id_can_be_sent_to_anthropic(rig, world, providers):
    local, _ = await providers.listed("vllm"), await providers.listed("anthropic")
    local.script(*(calls(call("set_alarm", when=when) | {"id": "call_0"}) for when in ("never", "not ever")))
    await rig.agent(model="vllm")
    await world.start("agent", **RESIDENT)
    await ask(rig, "Go.")

    await rig.agent(model="anthropic")

    assert await ask(rig, "Go on.") == "ok"
    await providers.check()


@pytest.mark.parametrize("profile", ["anthropic", "openai"])
async def test_four_fifths_of_the_input_of_20_steps_are_read_from_the_cache(rig, providers, provider, profile):
    await rig.tools()
    steps = [calls(call("kit__big", text=f"line {n}\n", times=200)) for n in range(19)]
    steps[5] = calls(call("set_alarm", when="1m"))
    provider.script(*steps[:12], says("Waiting."), *steps[13:], says("Done."))
    await rig.agent(model=profile, tools=["big"])
    await rig.world.start("agent", input="Go.")
    await rig.until(lambda: len(served(provider)) == 13)

    await rig.world.wait("1m")

    assert (await answer(rig), len(served(provider))) == ("Done.", 20)
    read, whole = (sum(each["usage"][count] for each in served(provider)) for count in ("cached", "prompt"))
    assert read / whole >= 0.8
    await providers.check()

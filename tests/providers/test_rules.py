"""Each rule of each profile refuses a request that breaks it, and lets the nearest good one pass."""

import pytest

from e2e.harness.scripted import PROFILES
from e2e.harness.scripted.profiles import anthropic, openai
from tests.providers import sdk
from tests.providers.bodies import (
    OBJECT,
    USER,
    VERSION,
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

WINDOW = 5000
LONG = {"role": "user", "content": "kiwi " * WINDOW}
SAID = {"role": "assistant", "content": "Hi"}
ONE_OF = {"type": "object", "oneOf": [OBJECT]}
CLOSED = OBJECT | {"required": ["text"], "additionalProperties": False}
MARK = {"type": "ephemeral"}
NO_EFFORT = {"reasoning_effort": "none"}
CUSTOM_CALL = {"type": "custom_tool_call", "call_id": "call_1", "name": "f", "input": "text"}
CUSTOM_OUTPUT = {"type": "custom_tool_call_output", "call_id": "call_1", "output": "done"}
THOUGHT = {"reasoning_content": "Hm."}
DUMMY = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def taking(schema):
    return {"type": "object", "properties": {"a": schema}}


def answering(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def adding(name):
    namespace = {"type": "namespace", "name": "n", "description": "", "tools": [responses_tool(name=name)]}
    return {"type": "additional_tools", "role": "developer", "tools": [namespace]}


def marked(count):
    return [{"type": "text", "text": "Be brief.", "cache_control": MARK}] * count


# (the rule, a request that breaks it, one like it that is accepted)
OPENAI = [
    ("unknown_field", chat(top_k=5), chat(seed=5)),
    ("unknown_field", responses(SAID | {"tool_calls": []}), responses(SAID | {"phase": "final_answer"})),
    ("unknown_field", responses(client_metadata={}), responses(metadata={})),
    ("tool_name", responses(adding("a.b")), responses(adding("a-b"), tools=[{"type": "tool_search"}])),
    ("unpaired_call", responses(CUSTOM_CALL), responses(CUSTOM_CALL, CUSTOM_OUTPUT)),
    ("max_tokens", chat(max_tokens=50), chat(max_completion_tokens=50)),
    ("tools_need_responses", chat(tools=[chat_tool()]), chat(tools=[chat_tool()], **NO_EFFORT)),
    ("temperature", chat(temperature=0), chat(temperature=0, **NO_EFFORT)),
    ("temperature", responses(temperature=0.2), responses(temperature=1)),
    ("output_minimum", responses(max_output_tokens=15), responses(max_output_tokens=16)),
    ("output_maximum", chat(max_completion_tokens=128_001), chat(max_completion_tokens=128_000)),
    ("tool_count", chat(tools=[chat_tool()] * 129, **NO_EFFORT), chat(tools=[chat_tool()] * 128, **NO_EFFORT)),
    ("tool_name", responses(tools=[responses_tool(name="a.b")]), responses(tools=[responses_tool(name="a-b")])),
    ("tool_name", responses(tools=[responses_tool(name="a" * 65)]), responses(tools=[responses_tool(name="a" * 64)])),
    ("choice_without_tools", chat(tool_choice="none"), chat(tool_choice="none", tools=[chat_tool()], **NO_EFFORT)),
    ("schema_root", responses(tools=[responses_tool(ONE_OF)]), responses(tools=[responses_tool(taking(ONE_OF))])),
    ("schema_root", chat(**answering({"type": "string"})), chat(**answering(OBJECT))),
    (
        "array_items",
        responses(tools=[responses_tool(taking({"type": "array"}))]),
        responses(tools=[responses_tool(taking({"type": "array", "items": {}}))]),
    ),
    ("pattern", chat(**answering(taking({"pattern": r"\p{L}"}))), chat(**answering(taking({"pattern": r"\w"})))),
    (
        "lookaround",
        responses(tools=[responses_tool(taking({"pattern": "(?!a)"}), strict=None)]),
        responses(tools=[responses_tool(taking({"pattern": "(?:a)"}), strict=None)]),
    ),
    (
        "strict_schema",
        responses(tools=[responses_tool(CLOSED | {"required": []}, strict=True)]),
        responses(tools=[responses_tool(CLOSED, strict=True)]),
    ),
    ("null_content", chat(SAID | {"content": None}, USER), chat(*chat_step())),
    (
        "content_type",
        responses(SAID | {"content": [{"type": "input_text", "text": "Hi"}]}),
        responses(USER | {"content": [{"type": "input_text", "text": "Hi"}]}),
    ),
    ("content_type", chat(SAID | {"content": [{"type": "thinking", "thinking": []}]}), chat(SAID)),
    ("call_id_length", chat(*chat_step("a" * 41)), chat(*chat_step("a" * 40))),
    ("call_id_length", responses(*responses_step("a" * 65)), responses(*responses_step("a" * 64))),
    ("unpaired_call", chat(chat_step()[0], USER), chat(*chat_step(), USER)),
    ("unpaired_call", responses(responses_step()[1]), responses(*responses_step())),
    ("item_not_stored", responses({"type": "reasoning", "id": "rs_1", "summary": []}, SAID), responses(SAID)),
    (
        "encrypted_content",
        responses({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAAB"}, SAID),
        responses(SAID),
    ),
    ("overflow", chat(LONG), chat(USER)),
    ("overflow", responses(LONG), responses(USER)),
]
CASES = {
    "openai": OPENAI,
    "azure": OPENAI,
    "anthropic": [
        ("required", messages(headers={}), messages()),
        ("unknown_field", messages(store=False), messages(cache_control=MARK)),
        ("unknown_field", messages(SAID | THOUGHT, USER), messages(SAID, USER)),
        ("sampling", messages(temperature=0), messages(temperature=1)),
        ("thinking_type", messages(thinking={"type": "disabled"}), messages(thinking={"type": "adaptive"})),
        ("forced_tool", messages(tool_choice={"type": "any"}), messages(tool_choice={"type": "none"})),
        ("output_maximum", messages(max_tokens=128_001), messages(max_tokens=128_000)),
        ("tool_name", messages(tools=[messages_tool(name="a.b")]), messages(tools=[messages_tool(name="a" * 128)])),
        ("tool_name", messages(tools=[messages_tool()] * 2), messages(tools=[messages_tool()])),
        ("schema_root", messages(tools=[messages_tool(ONE_OF)]), messages(tools=[messages_tool(taking(ONE_OF))])),
        (
            "property_name",
            messages(tools=[messages_tool({"type": "object", "properties": {"filter[id]": {}}})]),
            messages(tools=[messages_tool({"type": "object", "properties": {"filter.id": {}}})]),
        ),
        (
            "strict_schema",
            messages(output_config={"format": {"type": "json_schema", "schema": OBJECT}}),
            messages(output_config={"format": {"type": "json_schema", "schema": CLOSED}}),
        ),
        ("empty_content", messages(SAID | {"content": []}, USER), messages(SAID, USER)),
        ("empty_content", messages(USER | {"content": " "}), messages(USER)),
        ("prefill", messages(SAID), messages(SAID, USER)),
        ("call_id_format", messages(*messages_step("functions.f:0")), messages(*messages_step("functions_f_0"))),
        ("call_id_format", messages(*messages_step("a") * 2), messages(*messages_step("a"), *messages_step("b"))),
        (
            "unpaired_call",
            messages(messages_step("a")[0], USER, messages_step("a")[1]),
            messages(*messages_step("a"), USER),
        ),
        (
            "signature",
            messages(SAID | {"content": [{"type": "thinking", "thinking": "", "signature": "x"}]}, USER),
            messages(SAID, USER),
        ),
        ("breakpoints", messages(system=marked(4), cache_control=MARK), messages(system=marked(3), cache_control=MARK)),
        ("overflow", messages(LONG), messages(max_tokens=WINDOW * 2)),
    ],
    "gemini": [
        ("unknown_field", chat(store=False), chat(stream_options={"include_usage": True})),
        ("tool_name", chat(tools=[chat_tool(name="1password")]), chat(tools=[chat_tool(name="_1.password")])),
        (
            "dangling_ref",
            chat(tools=[chat_tool(taking({"$ref": "#/$defs/A"}))]),
            chat(tools=[chat_tool(taking({"$ref": "#/$defs/A"}) | {"$defs": {"A": OBJECT}})]),
        ),
        ("array_items", chat(tools=[chat_tool(taking({"type": "array"}))]), chat(tools=[chat_tool(ONE_OF)])),
        ("unpaired_call", chat(chat_step()[0], USER), chat(*chat_step(), USER)),
        ("missing_signature", chat(*chat_step()), chat(*chat_step(call=DUMMY))),
        (
            "signature",
            chat(*chat_step(call={"extra_content": {"google": {"thought_signature": "x"}}}), USER),
            chat(*chat_step(), USER),
        ),
        ("overflow", chat(LONG), chat(max_tokens=WINDOW * 2)),
    ],
    "deepseek": [
        ("output_maximum", chat(max_tokens=393_217), chat(max_completion_tokens=393_217)),
        ("json_schema", chat(**answering(OBJECT)), chat(response_format={"type": "text"})),
        (
            "json_not_mentioned",
            chat(response_format={"type": "json_object"}),
            chat(USER | {"content": "In JSON."}, response_format={"type": "json_object"}),
        ),
        ("forced_tool", chat(tool_choice="required"), chat(tool_choice="required", thinking={"type": "disabled"})),
        ("missing_content", chat({"role": "assistant"}, USER), chat(SAID, USER)),
        ("unpaired_call", chat(chat_step(**THOUGHT)[0], USER), chat(*chat_step(**THOUGHT), USER)),
        ("missing_reasoning", chat(*chat_step()), chat(*chat_step(**THOUGHT))),
        ("missing_reasoning", chat(SAID, USER, tools=[chat_tool()]), chat(SAID, USER)),
        ("overflow", chat(max_tokens=WINDOW), chat(max_tokens=WINDOW - 100)),
    ],
    "mistral": [
        ("unknown_field", chat(max_completion_tokens=50), chat(max_tokens=50)),
        ("unknown_message_field", chat(*chat_step(**THOUGHT)), chat(*chat_step())),
        ("unknown_message_field", chat(*chat_step(call=DUMMY)), chat(*chat_step(call={"index": 0}))),
        ("tool_name", chat(tools=[chat_tool(name="a.b")]), chat(tools=[chat_tool(name="a-b")])),
        ("call_id_format", chat(*chat_step("call_1234")), chat(*chat_step("call01234"))),
        ("empty_content", chat(SAID | {"content": ""}, USER), chat(SAID, USER)),
        ("role_order", chat(*chat_step(), USER), chat(*chat_step(), SAID, USER)),
        ("role_order", chat(SAID), chat(SAID | {"prefix": True})),
        ("unpaired_call", chat(chat_step()[0], USER), chat(*chat_step())),
        ("overflow", chat(LONG), chat(USER)),
    ],
    "openrouter": [
        ("overflow", chat(max_tokens=WINDOW), chat(max_tokens=WINDOW - 100)),
        ("tool_definition", chat(tools=[chat_tool(ONE_OF)]), chat(tools=[chat_tool(taking(ONE_OF))])),
        ("unpaired_call", chat(chat_step()[0], USER), chat(*chat_step(), USER)),
        (
            "signature",
            chat(*chat_step(reasoning_details=[{"format": "anthropic-claude-v1", "text": "Hm.", "signature": "x"}])),
            chat(*chat_step(**THOUGHT)),
        ),
    ],
    "vllm": [
        ("choice_without_tools", chat(tool_choice="auto"), chat(tool_choice="auto", tools=[chat_tool()])),
        ("arguments", chat(*chat_step(arguments='{"a"')), chat(*chat_step(arguments=""))),
        ("output_maximum", chat(max_tokens=WINDOW + 1), chat()),
        ("overflow", chat(max_completion_tokens=WINDOW), chat(max_completion_tokens=WINDOW - 100)),
    ],
    "ollama": [
        (
            "schema_type",
            chat(tools=[chat_tool(taking(True))]),
            chat(tools=[chat_tool(taking({"type": "array", "items": True}))]),
        ),
        (
            "schema_type",
            chat(tools=[chat_tool({"type": ["object", "null"]})]),
            chat(tools=[chat_tool(taking({"type": ["string", "null"]}))]),
        ),
        ("content_type", chat(SAID | {"content": None}), chat(*chat_step())),
        ("content_type", chat(SAID | {"content": [{"type": "thinking"}]}), chat(LONG)),
        ("arguments", chat(*chat_step(arguments="")), chat(*chat_step())),
        ("reasoning_effort", chat(reasoning_effort="minimal"), chat(reasoning_effort="low")),
    ],
}
# These need an earlier answer, and have tests of their own below.
STATEFUL = {"item_without_reasoning", "reasoning_without_item", "thinking_binding"}


def broken(profile, request):
    return (profile.check(request) or [None])[0]


@pytest.mark.parametrize(
    ("name", "rule", "bad", "good"),
    [pytest.param(name, *case, id=f"{name}-{case[0]}") for name, cases in CASES.items() for case in cases],
)
def test_a_rule_refuses(name, rule, bad, good):
    profile = PROFILES[name]()
    profile.window = WINDOW

    assert (broken(profile, bad), profile.check(good)) == (rule, None)


@pytest.mark.parametrize("name", PROFILES)
def test_every_rule_has_a_source_and_a_case(name):
    rules = PROFILES[name].rules()

    assert all(rule.sources for rule in rules.values())
    assert rules.keys() - STATEFUL == {rule for rule, *_ in CASES[name]}


def test_the_fields_that_openai_and_anthropic_know_are_those_of_their_sdks():
    def fields(dialect, suffix):
        types = sdk.schema(dialect)["$defs"]
        return {field for name in types if name.endswith(suffix) for field in types[name]["properties"]}

    assert {dialect: fields(dialect, "ParamsStreaming") for dialect in ("completions", "responses")} == openai.FIELDS
    assert fields("messages", "ParamsStreaming") - {"user_profile_id", "workspace_id"} == anthropic.FIELDS  # headers


@pytest.mark.parametrize(
    ("beta", "turns", "fields"),
    [
        (anthropic.CONTEXT_BETA, [], {"context_management": {"edits": []}}),
        (anthropic.EFFORT_BETAS[0], [{"role": "system", "content": "Hm.", "output_config": {"effort": "low"}}], {}),
    ],
)
def test_anthropic_takes_a_field_in_beta_only_with_its_header(beta, turns, fields):
    profile = PROFILES["anthropic"]()

    assert broken(profile, messages(*turns, **fields)) == "unknown_field"
    assert broken(profile, messages(*turns, **fields, headers=VERSION | {"anthropic-beta": beta})) is None


def test_a_reasoning_item_and_what_it_led_to_go_back_together_or_not_at_all():
    profile = PROFILES["openai"]()
    reasoning, message = served(profile, responses())[0]["output"]

    assert broken(profile, responses(reasoning, message, USER)) is None
    assert broken(profile, responses(SAID, USER)) is None
    assert broken(profile, responses(message, USER)) == "item_without_reasoning"
    assert broken(profile, responses(reasoning, USER)) == "reasoning_without_item"
    assert broken(PROFILES["azure"](), responses(reasoning, message, USER)) == "encrypted_content"


@pytest.mark.parametrize(("store", "rule"), [(True, None), (False, "item_not_stored")])
def test_a_reasoning_item_is_found_by_its_id_only_if_it_was_stored(store, rule):
    profile = PROFILES["openai"]()
    reasoning, message = served(profile, responses(store=store))[0]["output"]

    assert broken(profile, responses(reasoning | {"encrypted_content": None}, message, USER)) == rule


def test_a_thinking_block_is_bound_to_all_that_came_before_it():
    profile, turns, fixed = PROFILES["anthropic"](), [], {"system": "Be brief.", "tools": [messages_tool()]}
    for _ in range(3):
        turns += [{"role": "assistant", "content": served(profile, messages(*turns, **fixed))[0]["content"]}, USER]

    def without(*thoughts):
        return [turn | {"content": turn["content"][1:]} if n / 2 in thoughts else turn for n, turn in enumerate(turns)]

    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    beta = VERSION | {"anthropic-beta": anthropic.BINDING_BETA}
    accepted = [
        messages(*turns, **fixed),
        messages(*turns, **fixed | {"system": marked(1)}, tool_choice={"type": "none"}),
        messages(*without(0), **fixed),
        messages(*without(0, 1, 2), system="Be kind."),
        messages(*turns, system="Be kind.", thinking=dropping, headers=beta),
    ]
    refused = [
        messages(*turns, **fixed | {"system": "Be kind."}),
        messages(*turns, **fixed | {"tools": []}),
        messages(*turns[2:], **fixed),
        messages(turns[0], USER | {"content": "Edited"}, *turns[2:], **fixed),
        messages(*without(1), **fixed),
    ]
    assert [broken(profile, each) for each in accepted] == [None] * len(accepted)
    assert [broken(profile, each) for each in refused] == ["thinking_binding"] * len(refused)
    assert broken(profile, messages(*turns, **fixed, thinking=dropping)) == "unknown_field"


def test_openrouter_takes_its_reasoning_back_whole_and_with_the_same_tools():
    profile = PROFILES["openrouter"]()
    answer, events = served(profile, chat())
    message = answer["choices"][0]["message"]
    deltas = [choice["delta"] for event in events if isinstance(event, dict) for choice in event["choices"]]
    pieces = [piece for delta in deltas for piece in delta.get("reasoning_details", ())]

    assert broken(profile, chat(message, USER)) is None
    assert broken(profile, chat(message | {"reasoning_details": pieces}, USER)) == "signature"
    assert broken(profile, chat(message, USER, tools=[chat_tool()])) == "thinking_binding"

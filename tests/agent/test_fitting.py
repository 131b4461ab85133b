"""Tools' schemas, names, number and results, made to fit a provider."""

import json

import jsonschema_rs
import pytest

from procfab_worker import ModelError, ToolResult
from procfab_worker.runners.agent import schemas, text
from procfab_worker.testing import Calls, Harness
from tests.agent.rig import AGENT

MOVE = {"type": "object", "properties": {"from": {"type": "string"}, "to": {"$ref": "#/items/properties/from"}}}
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}, "additionalProperties": False}


def listed(name, schema=None, description=""):
    return {"server": "s", "name": name, "description": description, "inputSchema": schema or {"type": "object"}}


def agent_with(tools, replies, **granted):
    stand_ins = {f"s/{tool['name']}": lambda arguments: f"got {json.dumps(arguments)}" for tool in tools}
    return Harness(AGENT, models={"m": replies}, tools=stand_ins, capabilities={"tools": tools} | granted)


def results(agent):
    return [message["content"] for message in agent.chats[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "array", "items": MOVE}, [{"to": "a"}], [{"to": 1}]),
        ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[{}]]),
        ({"$ref": "#/$defs/Node", "$defs": {"Node": NODE}}, {"next": {}}, {"next": {"odd": 1}}),
        (
            {"anyOf": [{"type": "null"}, {"$ref": "#/definitions/a"}], "definitions": {"a": {"$ref": "#/anyOf/0"}}},
            None,
            1,
        ),
        ({"$id": "urn:x", "type": "array", "items": MOVE}, [{"to": "a"}], [{"to": 1}]),
        ({"const": {"$ref": "#/data"}}, {"$ref": "#/data"}, {}),
    ],
)
def test_a_wrapped_schema_means_what_it_did(schema, good, bad):
    validator = jsonschema_rs.validator_for(schemas.wrapped(schemas.portable(schema)))
    assert (validator.is_valid({"input": good}), validator.is_valid({"input": bad})) == (True, False)


@pytest.mark.parametrize(
    "schema", [{"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"properties": {"filter[id]": {}}}]
)
def test_a_tool_whose_schema_is_wrapped_gets_its_own_arguments(schema):
    agent = agent_with([listed("t", schema)], [Calls("s__t", input={"a": 1}), "ok"])
    agent.send()
    assert agent.tool_calls == [("s/t", {"a": 1})]
    assert list(agent.chats[0]["tools"][0]["function"]["parameters"]["properties"]) == ["input"]


@pytest.mark.parametrize(
    "complaint",
    [
        "Invalid schema for function 's__odd': no good",
        "tools.1.custom.input_schema: JSON schema is invalid",
        "Invalid 'tools[1].parameters'",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters.properties: should be non-empty",
    ],
)
def test_a_schema_that_the_provider_refuses_is_put_in_words_and_hides_no_other_tool(complaint):
    odd = {"type": "object", "properties": {"n": {"type": "integer", "x-odd": True}}}
    replies = [ModelError(400, complaint), Calls("s__odd", json='{"n": 1}'), "ok", "again"]
    agent = Harness(
        AGENT,
        models={"m": replies},
        tools={"s/odd": "done"},
        capabilities={"tools": [listed("plain"), listed("odd", odd)]},
        resident=True,
    )

    assert (agent.send(), agent.send(), agent.tool_calls) == ("ok", "again", [("s/odd", {"n": 1})])

    before, after = agent.chats[0]["tools"], agent.chats[-1]["tools"]
    assert [n for n, tool in enumerate(after) if tool != before[n]] == [1]
    assert '"x-odd":true' in after[1]["function"]["parameters"]["properties"]["json"]["description"]


def test_tools_past_the_providers_count_can_still_be_found_and_called():
    tools = [*(listed(f"t{n}") for n in range(299)), listed("last", description="Drains a node.")]
    replies = [Calls("find_tools", query="drain node"), Calls("call_tool", name="s__last", arguments={"a": 1}), "ok"]
    agent = agent_with(tools, replies)

    agent.send()

    offered = [tool["function"]["name"] for tool in agent.chats[0]["tools"]]
    assert len(offered) == 128 and {"s__t0", "set_alarm", "poll"} < set(offered)
    found, called = results(agent)
    assert (json.loads(found)[0]["name"], called) == ("s__last", 'got {"a": 1}')


def test_a_servers_instructions_reach_the_model():
    agent = agent_with([listed("t")], ["ok"], toolInstructions=[{"server": "s", "text": "Search before you write."}])
    agent.send()
    assert (
        '<tool_server name="s">\nSearch before you write.\n</tool_server>' in agent.chats[0]["messages"][0]["content"]
    )


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (["2 tickets"], {"ids": ["T-1", "T-2"]}, '2 tickets\n{"ids":["T-1","T-2"]}'),
        (["Found 12."], {"result": 1}, 'Found 12.\n{"result":1}'),
        ([], {"a": 1}, '{"a":1}'),
        ([""], {"a": 1}, '{"a":1}'),
        (['{\n  "b": 2,\n  "a": 1\n}'], {"a": 1, "b": 2}, '{\n  "b": 2,\n  "a": 1\n}'),
        (['Here: {"a": 1}'], {"a": 1}, 'Here: {"a": 1}'),
        (["plain"], {"result": "plain"}, "plain"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}, '{"a": 1}\n{"a": 2}'),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(texts, structured, shown):
    result = ToolResult(content=[{"type": "text", "text": each} for each in texts], structuredContent=structured)
    assert text.of_tool_result(result) == shown

"""What Claude Code and Codex send beyond what an SDK does. e2e/test_coding_agents.py runs the programs themselves."""

import json

import pytest

from procfab.gateway.models import relay
from procfab.gateway.models.replies import Reply
from tests.support.models import GENERATING, HELLO, MESSAGES, RESPONSES

FUNCTION = {"type": "function", "name": "f", "description": "Does a thing.", "parameters": {"type": "object"}}
SEARCH = {"type": "tool_search", "execution": "client"}
HOSTED = {"type": "web_search"}
MANY = [FUNCTION] * 2000  # so that the body is read in pieces


def items(*given):
    return RESPONSES, {"input": [*HELLO, *given]}


def bringing(kind, *tools):
    return items({"type": kind, "tools": [{"type": "namespace", "name": "n", "tools": list(tools)}]})


def changing(kind, **tool):
    return MESSAGES, {"messages": [*HELLO, {"role": "system", "content": [{"type": kind, "tool": tool}]}]}


ALLOWED = {
    "cache options": (RESPONSES, {"prompt_cache_options": {"mode": "explicit"}}),
    "search": (RESPONSES, {"tools": [SEARCH]}),
    "large search": (RESPONSES, {"tools": [SEARCH | {"description": "word " * 40_000}]}),
    "search call": items({"type": "tool_search_call", "execution": "client", "arguments": {"query": "a"}}),
    "search output": bringing("tool_search_output", FUNCTION),
    "additional": bringing("additional_tools", *MANY, {"type": "custom", "name": "exec"}),
    "compaction": items({"type": "compaction", "encrypted_content": "abc"}),
    "addition": changing("tool_addition", type="tool_reference", name="f"),
    "definition": changing("tool_addition", type="tool_definition", definition={"name": "f", "input_schema": {}}),
    "removal": changing("tool_removal", type="tool_reference", name="f"),
}
REFUSED = [
    ("tool_search", RESPONSES, {"tools": [{"type": "tool_search"}]}),
    ("tool_search", RESPONSES, {"tools": [SEARCH | {"execution": "server"}]}),
    ("web_search", RESPONSES, {"tools": [*MANY, HOSTED]}),
    ("web_search", *bringing("tool_search_output", HOSTED)),
    ("web_search", *bringing("additional_tools", *MANY, HOSTED)),
    ("compaction", *items({"type": "compaction", "id": "cmp_1"})),
    ("compaction", MESSAGES, {"messages": [{"content": [{"type": "compaction", "encrypted_content": "abc"}]}]}),
    ("compaction_trigger", *items({"type": "compaction_trigger"})),
    ("mcp_toolset_reference", *changing("tool_addition", type="mcp_toolset_reference")),
    ("web_search", *changing("tool_addition", type="tool_definition", definition=HOSTED)),
    ("web_search", *changing("tool_addition", type="tool_definition", definition=HOSTED | {"name": "a" * 200_000})),
]


async def test_what_runs_in_the_client_arrives_unchanged(gateway):
    for name, (route, fields) in ALLOWED.items():
        assert (await gateway.call(route, **fields)).status == 200, name
        assert fields.items() <= gateway.sent.items(), name


async def test_what_would_run_at_the_provider_is_refused_wherever_it_stands(gateway, provider):
    for named, route, fields in REFUSED:
        reply = await gateway.call(route, **fields)
        assert reply.status == 403 and f'"{named}"' in reply.error["message"], named
    assert not provider.calls


async def test_an_endpoint_that_lets_an_item_through_lets_its_tools_through(gateway):
    gateway.endpoint("gpt", passThrough=["additional_tools"])
    route, fields = bringing("additional_tools", HOSTED)
    assert (await gateway.call(route, **fields)).status == 200


@pytest.mark.parametrize("name", ["additional", "compaction"])
async def test_tools_and_summaries_in_the_input_must_fit_the_budget(gateway, provider, name):
    await gateway.start(budget={"tokens": 20_000})
    route, fields = ALLOWED[name] if name == "additional" else items({"type": name, "encrypted_content": "A1" * 20_000})

    assert (await gateway.call(route)).status == 200
    assert (await gateway.call(route, **fields)).status == 402
    assert len(provider.calls) == 1


async def test_client_metadata_reaches_only_a_provider_that_is_said_to_take_it(gateway):
    assert (await gateway.call(RESPONSES, client_metadata={"session_id": "a"})).status == 200
    assert "client_metadata" not in gateway.sent

    gateway.endpoint("gpt", passThrough=["client_metadata"])
    await gateway.call(RESPONSES, client_metadata={"session_id": "a"})
    assert gateway.sent["client_metadata"] == {"session_id": "a"}


async def test_a_greeting_is_answered_and_is_no_refusal(gateway, provider):
    assert (await gateway.request("HEAD", "anthropic/api/hello")).status == 200
    assert (await gateway.entries("warning"), provider.calls) == ([], [])


@pytest.mark.parametrize("route", GENERATING, ids=repr)
@pytest.mark.parametrize("sent", [1, 4], ids=["before the answer", "within it"])
async def test_a_silent_stream_is_kept_alive(gateway, provider, monkeypatch, route, sent):
    monkeypatch.setattr(relay, "_SILENCE", 0.02)
    monkeypatch.setattr(relay, "_HOLD_SECONDS", 0.01)
    provider.script({"text": "one two three four five", "hold": sent})
    sign = b'event: ping\ndata: {"type":"ping"}\n\n' if route is MESSAGES else b": keep-alive\n\n"

    async with await gateway.open(route, stream=True) as response:
        for _ in range(2):
            assert (await response.content.readuntil(sign)).endswith(sign)
        provider.release()
        assert b"five" in await response.read()

    assert (await gateway.settled()).tokens == 15


@pytest.mark.parametrize(
    ("item", "name", "arguments"),
    [
        ({"type": "custom_tool_call", "name": "exec", "input": "text(1)"}, "exec", "text(1)"),
        ({"type": "tool_search_call", "arguments": {"query": "a"}}, "tool_search", '{"query":"a"}'),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, "shell", '{"commands":["ls"]}'),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, "apply_patch", '{"path":"a"}'),
    ],
)
def test_every_kind_of_call_is_recorded(item, name, arguments):
    for answer in ({"output": [item]}, {"type": "response.output_item.done", "output_index": 0, "item": item}):
        reply = Reply()
        reply.read(answer)
        assert json.loads(reply.content()) == {"toolCalls": [{"name": name, "arguments": arguments}]}

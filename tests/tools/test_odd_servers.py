"""Whatever a server sends ends in a result, or in a failure in its own words."""

import json
import math

import pytest
from starlette.responses import StreamingResponse

from procfab.gateway.tools import servers as servers_module
from tests.tools.rig import job, listed, outcome, text_of

ANY = {"type": "object", "properties": {}}
TEXT = {"type": "text", "text": "kept"}
FORMS = pytest.mark.parametrize("form", [{}, {"modern": True, "sse": True}], ids=["2025-json", "2026-sse"])


def nested(levels):
    return {"type": "object", "not": nested(levels - 1)} if levels else {}


# By name: the rest of its entry, the rest of what is offered, and words of the reason.
MENDED = {
    "absent": ({}, {}, "missing or empty"),
    "empty": ({"inputSchema": {}}, {}, "missing or empty"),
    "null": ({"inputSchema": None}, {}, "missing or empty"),
    "typeless": ({"inputSchema": {"properties": {}}}, {}, 'lacks type "object"'),
    "nullable": ({"inputSchema": ANY | {"type": ["object", "null"]}}, {}, 'lacks type "object"'),
    "quoted": ({"inputSchema": json.dumps(ANY)}, {}, "inside a string"),
    "go": ({"inputSchema": ANY | {"required": None}}, {}, "invalid: required"),
    "php": ({"inputSchema": ANY | {"properties": []}}, {"inputSchema": {"type": "object"}}, "invalid: properties"),
    "infinite": ({"inputSchema": ANY | {"maxProperties": math.inf}}, {}, "invalid: maxProperties"),
    "described": ({"inputSchema": ANY, "description": {"en": "Hi"}}, {}, "wrong type: description"),
    "output": ({"inputSchema": ANY, "outputSchema": "text"}, {}, "wrong type: outputSchema"),
    "hinted": (
        {"inputSchema": ANY, "annotations": {"readOnlyHint": "maybe", "title": "T"}},
        {"annotations": {"title": "T"}},
        "wrong type: annotations.readOnlyHint",
    ),
}
LEFT_OUT = {
    "number": ({"inputSchema": 7}, "not a JSON Schema"),
    "array": ({"inputSchema": {"type": "array"}}, 'has type "array"'),
    "deep": ({"inputSchema": nested(60)}, "nested more than 54"),
    "huge": ({"inputSchema": ANY | {"description": "x" * 2**20}}, "over 1,048,576 bytes"),
    "n" * 301: ({"inputSchema": ANY}, "more than 300"),
}


@FORMS
async def test_each_odd_tool_is_mended_or_left_out_by_name(verbatim, servers, form):
    harmless = {"description": None, "outputSchema": {"type": "array"}, "icons": 1, "_meta": [], "execution": "x"}
    odd = [{"name": name} | entry for name, (entry, *_) in (MENDED | LEFT_OUT).items()]
    await verbatim([None, {"name": 5}, *odd, listed("search")[0] | harmless], serverInfo=None, **form)
    found = await servers.listing("kit", "team")
    mended = [{"name": name, "inputSchema": ANY} | offered for name, (_, offered, _) in MENDED.items()]
    assert list(found.tools.values()) == [*mended, *listed("search")]
    expected = [
        *((f"(entry {place})", "LeftOut", "no name") for place in (1, 2)),
        *((name, "Mended", words) for name, (*_, words) in MENDED.items()),
        *((name[:299], "LeftOut", words) for name, (_, words) in LEFT_OUT.items()),
    ]
    for problem, (name, action, words) in zip(found.problems, expected, strict=True):
        assert (problem.name[:299], problem.action, words in problem.message) == (name, action, True)


async def test_a_name_that_is_listed_twice_is_offered_once(verbatim, servers):
    await verbatim([tool | {"description": text} for text in ("old", "new") for tool in listed("a")])
    found = await servers.listing("kit", "team")
    assert [tool["description"] for tool in found.tools.values()] == ["new"]
    assert "more than once" in found.problems[0].message


async def test_a_tool_whose_headers_cannot_be_sent_is_left_out_by_name(verbatim, servers):
    schema = {"type": "object", "properties": {"at": {"type": "string", "x-mcp-header": "no spaces"}}}
    await verbatim([{"name": "bad", "inputSchema": schema}, *listed("good")], modern=True)
    found = await servers.listing("kit", "team")
    assert (list(found.tools), [(each.name, each.action) for each in found.problems]) == (
        ["good"],
        [("bad", "LeftOut")],
    )


@pytest.mark.parametrize(("tools", "words"), [("none today", "none today"), (listed("a") * 5001, "more than 5,000")])
async def test_a_list_that_cannot_be_read_is_a_fault(verbatim, servers, tools, words):
    await verbatim(tools)
    assert words in await servers.listing("kit", "team")


async def test_instructions_follow_a_server_that_has_no_sessions_to_lose(verbatim, servers, monkeypatch):
    monkeypatch.setattr(servers_module, "_LIST_FRESH_FOR", 0)
    monkeypatch.setattr(servers_module, "_INSTRUCTIONS_FRESH_FOR", 0)
    hosted = await verbatim(listed("a"), instructions=["no", "text"])
    assert (await servers.listing("kit", "team")).instructions == ""
    hosted.handshake["instructions"] = "Be brief."
    assert (await servers.listing("kit", "team")).instructions == "Be brief."


RESULTS = [
    ({"content": "kept"}, ["kept"], {}),
    ({"content": TEXT, "isError": None, "_meta": 1}, ["kept"], {}),
    ({"content": [None, "bare", TEXT], "isError": "true"}, ["bare", "kept"], {"isError": True}),
    ({"content": [TEXT | {"annotations": {"priority": 9}}]}, ["kept"], {}),
    ({"content": [{"type": "text", "text": {"a": 1}}, {"type": "text", "text": None}]}, ['{"a":1}', ""], {}),
    ({"content": [{"type": "json", "json": 1}, TEXT]}, ['{"type":"json","json":1}', "kept"], {}),
    ({"content": [{"type": "image", "data": "AAAA"}]}, ["[left out: an image without valid data and mimeType]"], {}),
    ({"content": None, "structuredContent": [1]}, [], {"structuredContent": [1]}),
    ({"content": [TEXT], "structuredContent": {"mean": math.nan}}, ["kept"], {"structuredContent": {"mean": None}}),
    ({"content": [TEXT | {"text": "😀 cut \ud83d, \ude00 \\ud83d"}]}, ["😀 cut \ufffd, \ufffd \\ud83d"], {}),
    ({"toolResult": 3}, ['{"toolResult":3}'], {}),
    ({"error": "no such row"}, ['{"error":"no such row"}'], {"isError": True}),
    ({}, [], {}),
]


@FORMS
async def test_an_odd_part_does_not_lose_the_result(verbatim, servers, form):
    await verbatim([], lambda params: {"result": RESULTS[params["arguments"]["row"]][0]}, **form)
    for row, (_, texts, rest) in enumerate(RESULTS):
        blocks = [{"type": "text", "text": text} for text in texts]
        assert await outcome(servers, job("a", row=row)) == {"content": blocks, "isError": False} | rest


async def test_a_character_is_whole_across_chunks_and_a_broken_one_is_replaced(host, servers):
    async def intercept(scope, receive, send):
        id = json.loads((await receive())["body"])["id"]
        body = b'{"jsonrpc":"2.0","id":%d,\n"result":{"content":"\xc3\xa9 \\ud83d\\ude00 \xc3"}}' % id
        await StreamingResponse((bytes([byte]) for byte in body), media_type="application/json")(scope, receive, send)

    (await host()).intercept = intercept
    assert text_of(await outcome(servers, job("echo"))) == "é 😀 \ufffd"


async def test_a_structured_result_past_a_limit_is_kept_as_text(verbatim, servers):
    await verbatim([], lambda _: {"result": {"structuredContent": nested(70)}})
    kept, note = (await outcome(servers, job("a")))["content"]
    assert (json.loads(kept["text"]), note["text"][:5]) == (nested(70), "[cut:")


ASKS = {"a": {"method": "elicitation/create", "params": {"message": "Which room?"}}}
FAILURES = [
    *(({"error": {"code": code, "message": "no"}}, "ToolError", ": no") for code in (-32000, -32001, -32600, -32700)),
    ({"error": {"code": -32603, "message": "Failed", "data": "disk full"}}, "ToolError", "Failed: disk full"),
    ({"error": "over quota"}, "ToolError", "over quota"),
    ({"error": {"code": "E7", "reason": "locked"}}, "ToolError", "locked"),
    ({"result": {"resultType": "input_required", "inputRequests": ASKS, "requestState": "s"}}, "ToolError", "room?"),
    ({"result": {"resultType": "task", "taskId": "t-1"}}, "OutcomeUnknown", "t-1"),
    ({"result": "all done"}, "OutcomeUnknown", "all done"),
]


@FORMS
async def test_a_failure_is_in_the_servers_words_and_is_not_sent_again(verbatim, servers, form):
    hosted = await verbatim([], lambda params: FAILURES[params["arguments"]["row"]][0], **form)
    for row, (_, kind, words) in enumerate(FAILURES):
        failure = await outcome(servers, job("a", row=row))
        assert (failure.type, words in failure.message) == (kind, True), failure
    assert len(hosted.calls) == len(FAILURES)


async def test_a_call_is_sent_again_with_the_state_that_the_server_gives(verbatim, servers, monkeypatch):
    def answer(params):
        state = params.get("requestState", "") + "+"
        is_done = len(state) > params["arguments"]["rounds"]
        return {"result": {"content": [TEXT]} if is_done else {"resultType": "input_required", "requestState": state}}

    monkeypatch.setattr(servers_module, "_PAUSES", (0, 0, 0))
    hosted = await verbatim([], answer, modern=True)
    assert text_of(await outcome(servers, job("a", rounds=2))) == "kept"
    assert [call.get("requestState") for call in hosted.calls] == [None, "+", "++"]
    failure = await outcome(servers, job("a", rounds=99))
    assert (failure.type, "sent again 4 times" in failure.message, len(hosted.calls)) == ("ToolError", True, 7)

"""A worker reaches only what its contract grants, and only in ways that can be metered."""

import pytest

from tests.support.models import CHAT, COUNT, EMBEDDINGS, HELLO, KEY, MAX_BODY_BYTES, MESSAGES, RESPONSES


def saying(*parts):
    return [{"role": "user", "content": list(parts)}]


async def assert_denied(gateway, reply, words):
    assert (reply.status, reply.error["type"], reply.headers["x-should-retry"]) == (403, "Denied", "false")
    assert words in reply.error["message"]
    assert (await gateway.entries("warning"))[-1].detail == f"Denied: {reply.error['message']}"
    assert not gateway.provider.calls
    assert (await gateway.world.status("agent")).phase == "Running"


@pytest.mark.parametrize(
    ("asked", "sent"), [("big", "big-2025"), ("big-2025", "big-2025"), ("default", "gpt-2025"), (None, "gpt-2025")]
)
async def test_a_model_is_found_by_either_name_or_is_the_default(gateway, asked, sent):
    gateway.endpoint("big")
    await gateway.start(["gpt", "big"])
    await gateway.call(CHAT, model=asked)
    assert gateway.sent["model"] == sent


async def test_a_process_may_choose_its_default_and_change_it(gateway):
    gateway.endpoint("big")
    await gateway.start(["gpt", "big"], process={"model": "big"})
    await gateway.call(CHAT, model="default")
    assert gateway.sent["model"] == "big-2025"
    await gateway.world.edit("agent", model="gpt")
    await gateway.call(CHAT, model="default")
    assert gateway.sent["model"] == "gpt-2025"


async def test_a_providers_name_finds_the_endpoint_that_speaks_the_api(gateway, provider):
    gateway.endpoint("gpt", model="both")
    gateway.endpoint("claude", "Anthropic", model="both")
    await gateway.call(MESSAGES, model="both")
    assert provider.calls[0]["path"] == "/v1/messages"


@pytest.mark.parametrize("route", [CHAT, RESPONSES, EMBEDDINGS, MESSAGES, COUNT], ids=repr)
async def test_a_model_that_is_not_granted_is_refused_and_journalled(gateway, route):
    gateway.endpoint("big")
    await assert_denied(gateway, await gateway.call(route, model="big"), 'does not grant the model "big"')


async def test_an_odd_model_name_stays_text(gateway):
    for model in (5, ["gpt"], {"a": 1}, "\x1b[2J\ud800" + "x" * 10_000):
        await assert_denied(gateway, await gateway.call(CHAT, model=model), "it grants gpt, claude")


async def test_one_api_is_not_translated_to_the_other(gateway):
    await assert_denied(gateway, await gateway.call(CHAT, model="claude"), "does not translate")


async def test_closing_an_endpoint_to_a_namespace_stops_a_running_worker(gateway):
    await gateway.start()
    gateway.endpoint("gpt", namespaces=["other-*"])

    await assert_denied(gateway, await gateway.call(CHAT), 'not open to namespace "team"')
    assert (await gateway.request("GET", "openai/v1/models")).json["data"] == []


async def test_a_missing_endpoint_or_secret_is_named(gateway):
    await gateway.start(["gpt", "gone"])
    gateway.server.discard("Secret", "procfab-system", "provider")
    for model, words in (("gone", 'ModelEndpoint "gone" does not exist'), ("gpt", 'Secret "provider"')):
        reply = await gateway.call(CHAT, model=model)
        assert reply.status == 503 and words in reply.error["message"]
        assert words in (await gateway.entries("warning"))[-1].detail


async def test_the_lists_hold_only_granted_models_of_their_api(gateway):
    gateway.endpoint("big")
    for api, name in (("openai", "gpt"), ("anthropic", "claude")):
        assert [card["id"] for card in (await gateway.request("GET", f"{api}/v1/models")).json["data"]] == [name]
        assert (await gateway.request("GET", f"{api}/v1/models/{name}-2025")).json["id"] == name
    await assert_denied(gateway, await gateway.request("GET", "openai/v1/models/big"), "does not grant")


async def test_the_rest_of_a_providers_api_is_refused(gateway):
    for path in ("openai/v1/files", "openai/v1/responses/resp_1", "anthropic/v1/messages/batches"):
        await assert_denied(gateway, await gateway.request("GET", path), f"does not serve GET /{path}")


FILE = {"type": "document", "source": {"type": "file", "file_id": "f"}}
LINK = "https://pictures.invalid/a.png"


@pytest.mark.parametrize(
    ("route", "fields", "named"),
    [
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
        (RESPONSES, {"tools": [{"type": "mcp"}]}, "mcp"),
        (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "code_interpreter"}]}]}, "code_interpreter"),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"conversation": "conv_1"}, "conversation"),
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}, "prompt"),
        (RESPONSES, {"background": True}, "background"),
        (RESPONSES, {"input": [{"id": "msg_1"}]}, "item_reference"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}, "reasoning"),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "mcp"),
        (RESPONSES, {"input": saying({"type": "input_file", "file_id": "f"})}, "file_id"),
        (RESPONSES, {"input": saying({"type": "input_file", "file_url": LINK})}, "url"),
        (RESPONSES, {"input": saying({"type": "input_image", "image_url": LINK})}, "url"),
        (CHAT, {"web_search_options": {}}, "web_search_options"),
        (CHAT, {"n_predict": 9999}, "n_predict"),
        (CHAT, {"models": ["dearer"]}, "models"),
        (CHAT, {"service_tier": "priority"}, "service_tier"),
        (CHAT, {"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "item_reference"),
        (CHAT, {"messages": saying({"type": "file", "file": {"file_id": "f"}})}, "file_id"),
        (CHAT, {"messages": saying({"type": "image_url", "image_url": {"url": LINK}})}, "url"),
        (CHAT, {"messages": saying({"image_url": LINK})}, "url"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
        (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
        (MESSAGES, {"container": "c"}, "container"),
        (MESSAGES, {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management"),
        (MESSAGES, {"speed": "fast"}, "speed"),
        (MESSAGES, {"messages": saying({"type": "tool_result", "content": [FILE]})}, "file_id"),
        (MESSAGES, {"messages": saying({"type": "image", "source": {"type": "url", "url": LINK}})}, "url"),
        (COUNT, {"messages": saying(FILE)}, "file_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_metered_is_refused_unless_the_endpoint_lets_it_through(gateway, route, fields, named):
    await assert_denied(gateway, await gateway.call(route, **fields), f'"{named}"')

    gateway.endpoint(route.body["model"], "OpenAI" if "openai" in route.path else "Anthropic", passThrough=[named])
    assert (await gateway.call(route, **fields)).status == 200
    assert fields.items() <= gateway.sent.items()


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (RESPONSES, {"previous_response_id": None, "background": False, "include": []}),
        (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_1", "encrypted_content": "abc"}]}),
        (RESPONSES, {"tools": [{"type": "function", "name": "f", "parameters": {"type": "web_search"}}]}),
        (CHAT, {"messages": saying({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})}),
        (CHAT, {"messages": [{"role": "user", "content": "half a pair \ud83d, a null \x00, 日本語"}], "top_k": 4}),
        (MESSAGES, {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}),
        (MESSAGES, {"tools": [{"name": "f", "input_schema": {}}, {"type": "bash_20250124", "name": "bash"}]}),
        (MESSAGES, {"messages": saying({"type": "tool_use", "id": "a", "input": {"type": "file", "file_id": "f"}})}),
    ],
)
async def test_ordinary_calls_arrive_unchanged(gateway, route, fields):
    assert (await gateway.call(route, **fields)).status == 200
    assert fields.items() <= gateway.sent.items()


async def test_the_provider_gets_the_credential_and_only_listed_headers_of_the_client(gateway, provider):
    gateway.endpoint("claude", "Anthropic", headers={"X-Team": "a"})
    own = {"Authorization": "Bearer pod-token", "x-api-key": "own", "Cookie": "a=b", "OpenAI-Project": "other"}
    provider.script({"headers": {"Set-Cookie": "a=b", "anthropic-organization-id": "org", "request-id": "r1"}})

    reply = await gateway.call(MESSAGES, own | {"anthropic-beta": "some-beta"})
    await gateway.call(CHAT, own)

    transport = {"host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"}
    assert [{k: v for k, v in call["headers"].items() if k not in transport} for call in provider.calls] == [
        {"x-api-key": KEY, "x-team": "a", "anthropic-version": "2023-06-01", "anthropic-beta": "some-beta"},
        {"authorization": f"Bearer {KEY}"},
    ]
    assert reply.headers["request-id"] == "r1"
    assert "anthropic-organization-id" not in reply.headers and "set-cookie" not in reply.headers


async def test_a_query_in_the_base_url_is_kept(gateway, provider):
    gateway.endpoint("gpt", baseURL=f"{provider.url}/deployments/a/?api-version=1")
    await gateway.call(CHAT)
    (call,) = provider.calls
    assert (call["path"], call["query"]) == ("/deployments/a/chat/completions", "api-version=1")


async def test_a_body_that_is_not_a_json_object_is_a_clear_error(gateway):
    deep = b'{"a":' * 99 + b"1" + b"}" * 99
    for body in (b"", b"[]", b"\xff", b'{"temperature": NaN}', b'{"temperature": 1e999}', b"[" * 10**5, deep):
        reply = await gateway.request("POST", CHAT.path, data=body)
        assert reply.status == 400 and "JSON" in reply.error["message"]


async def test_a_limit_that_is_not_a_positive_number_is_a_clear_error(gateway, provider):
    for name, value in [*(("max_tokens", value) for value in (0, -1, "9", True, 10**30)), ("n", 0), ("n", 129)]:
        reply = await gateway.call(CHAT, **{name: value})
        assert reply.status == 400 and f"{name} must be a whole number" in reply.error["message"]
    assert not provider.calls


async def test_oddly_shaped_fields_are_answered_or_refused(gateway, provider):
    provider.script({"body": {}, "repeat": True})
    odd_parts = [[{"type": {"a": 1}}], [{"type": "image", "source": 5}], [{"type": "\ud800"}], [{"type": "document"}]]
    for odd in (5, "text", {"type": []}, [None, 5], *odd_parts):
        for name in ("messages", "tools", "stream_options", "service_tier"):
            assert (await gateway.call(CHAT, **{name: odd})).status in (200, 403)


async def test_a_body_past_the_limit_is_refused(gateway):
    reply = await gateway.call(CHAT, messages=HELLO * (MAX_BODY_BYTES // 30))
    assert reply.status == 413 and f"{MAX_BODY_BYTES:,} bytes" in reply.error["message"]

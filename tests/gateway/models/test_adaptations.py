"""What the gateway adds to a call, and how it rewords one that its provider refuses."""

import socket
from decimal import Decimal

import pytest

from procfab.gateway.models import limits
from procfab.gateway.models import provider as connections
from procfab.gateway.models.faults import Fault
from procfab.gateway.models.limits import Sizes
from procfab.model.kinds import MODEL_ENDPOINT
from tests.support.models import CHAT, EMBEDDINGS, HELLO, MESSAGES, RESPONSES

CALL = {"id": "call_long_enough", "type": "function", "function": {"name": "f", "arguments": "{}"}}
STEP = [{"role": "assistant", "content": None, "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": CALL["id"]}]
WANTS_RESPONSES = "Function tools with reasoning_effort are not supported. Use /v1/responses."


def refusal(message, **more):
    return {"status": 400, "message": message} | more


@pytest.mark.parametrize(
    ("route", "own", "sent"),
    [
        (CHAT, {}, {"reasoning_effort": "low", "provider": {"sort": "price"}, "temperature": 1, "max_tokens": 900}),
        (CHAT, {"temperature": 0, "max_tokens": 2000}, {"temperature": 0, "max_tokens": 2000}),
        (RESPONSES, {}, {"reasoning": {"effort": "low"}, "max_output_tokens": 900, "store": False}),
        (RESPONSES, {"reasoning": {"summary": "auto"}}, {"reasoning": {"effort": "low", "summary": "auto"}}),
        (RESPONSES, {"reasoning": {"effort": "high"}, "store": True}, {"reasoning": {"effort": "high"}, "store": True}),
    ],
)
async def test_an_endpoints_parameters_fill_in_what_a_call_leaves_out(gateway, route, own, sent):
    parameters = {"reasoning_effort": "low", "provider": {"sort": "price"}, "temperature": 1, "max_tokens": 900}
    gateway.endpoint("gpt", parameters=parameters | {"parallel_tool_calls": False})

    await gateway.call(route, **own)

    assert sent.items() <= gateway.sent.items() and "parallel_tool_calls" not in gateway.sent
    assert route is CHAT or not gateway.sent.keys() & {"reasoning_effort", "max_tokens"}


async def test_parameters_are_not_for_embeddings(gateway):
    gateway.endpoint("gpt", parameters={"temperature": 1})
    await gateway.call(EMBEDDINGS)
    assert gateway.sent == {"model": "gpt-2025", "input": "Hello"}


@pytest.mark.parametrize(
    ("parameters", "words"),
    [({"n": 5}, "each call sets n"), ({"max_tokens": "9"}, "a whole number"), ({"a": "x" * 2**14}, "limit is 16,384")],
)
async def test_parameters_that_would_upset_the_metering_make_the_endpoint_unusable(gateway, parameters, words):
    await gateway.start()
    gateway.endpoint("gpt", parameters=parameters)
    assert words in (await gateway.call(CHAT)).error["message"]


async def test_responses_are_stored_only_where_the_endpoint_lets_calls_refer_to_them(gateway):
    gateway.endpoint("gpt", passThrough=["previous_response_id"])
    await gateway.call(RESPONSES)
    assert "store" not in gateway.sent


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (CHAT, {"prompt_cache_options": {"ttl": "30m"}}),
        (MESSAGES, {"diagnostics": {"previous_message_id": None}}),
        (MESSAGES, {"max_tokens": 0}),
        (MESSAGES, {"tools": [{"type": "computer_toolset_20260801"}, {"type": "browser_toolset_20260801"}]}),
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "browser_state", "tabs": []}]}]}),
    ],
)
async def test_the_fields_and_client_tools_of_current_models_pass(gateway, route, fields):
    assert (await gateway.call(route, **fields)).status == 200
    assert fields.items() <= gateway.sent.items()


async def test_writing_to_the_cache_costs_a_quarter_more_unless_the_price_says_otherwise(gateway, provider):
    gateway.endpoint("claude", "Anthropic", price={"input": 4, "output": 0})
    provider.script({"usage": {"input": 0, "written": 1000}})
    await gateway.call(MESSAGES)
    assert (await gateway.usage()).usd == Decimal("0.005")


@pytest.mark.parametrize(
    ("cap", "budget", "limit", "thinking"),
    [(None, 50_000, 54_096, 50_000), (8000, 10_000, 8000, 4000), (2000, 10_000, 2000, None), (8000, 2000, 8000, 2000)],
)
async def test_the_limit_stays_above_the_budget_for_thinking(gateway, cap, budget, limit, thinking):
    gateway.endpoint("claude", "Anthropic", maxOutputTokens=cap)
    await gateway.call(MESSAGES, thinking={"type": "enabled", "budget_tokens": budget})
    assert (gateway.sent["max_tokens"], gateway.sent.get("thinking", {}).get("budget_tokens")) == (limit, thinking)


@pytest.mark.parametrize(("cap", "least", "most"), [(None, 4900, 5000), (30_000, 19_900, 20_000)])
async def test_the_default_limit_leaves_most_of_a_budget_to_other_calls(gateway, cap, least, most):
    gateway.endpoint("gpt", maxOutputTokens=cap)
    await gateway.start(budget={"tokens": 20_000})
    await gateway.call(CHAT)
    assert least < gateway.sent["max_tokens"] < most


@pytest.mark.parametrize(
    ("status", "words", "lower"),
    [
        (400, "max_tokens is too large: 32000. It supports at most 16384 tokens", (16384, Sizes(max_output=16384))),
        (400, "max_tokens: 32000 > 8192, the maximum for claude-3-5-20241022", (8192, Sizes(max_output=8192))),
        (400, "maxOutputTokens is from 1 (inclusive) to 8193 (exclusive)", (8192, Sizes(max_output=8192))),
        (400, "maximum context length is 32768 tokens. You requested 32000 output", (16384, Sizes(window=32768))),
        (400, "max_tokens=32000 cannot be greater than max_model_len=4096", (2048, Sizes(window=4096))),
        (400, "input length and `max_tokens` exceed context limit: 9000 + 32000", (4096, Sizes())),
        (400, "max_tokens is out of range (request 20261226 of 12345)", (4096, Sizes())),
        (400, "The maximum tokens you requested exceeds the model limit of 10000", (9984, Sizes(max_output=9984))),
        (400, "Your request exceeded model token limit: 8192", (4096, Sizes())),
        (422, "must be <= 30000. Given: 4200 `inputs` tokens and 32000 `max_new_tokens`", (4096, Sizes())),
        (402, "You requested up to 32000 tokens, but can only afford 9000", (4096, Sizes())),
        (429, "Request too large for gpt on tokens per min: Limit 30000", (4096, Sizes())),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", None),
        (429, "Rate limit reached for tokens per min", None),
        (500, "max_tokens", None),
    ],
)
def test_a_refusal_says_how_far_to_lower_the_limit(status, words, lower):
    assert limits.after_refusal(Fault(status, "", words, status >= 429), 32_000, 1000, is_last_try=False) == lower


async def test_a_models_maximum_is_learnt_and_a_callers_own_limit_is_left_alone(gateway, provider):
    provider.script(refusal("max_tokens: 32000 > 8192", when="32000", repeat=True))

    statuses = [(await gateway.call(CHAT, **own)).status for own in ({}, {}, {"max_tokens": 32_000})]

    assert statuses == [200, 200, 400]
    assert [call["body"]["max_tokens"] for call in provider.calls] == [32_000, 8192, 8192, 32_000]


async def test_a_quota_that_counts_the_limit_gets_a_small_one_before_the_gateway_gives_up(gateway, provider):
    provider.script({"status": 429, "message": "exceeded token rate limit", "when": "32000", "repeat": True})
    assert ((await gateway.call(CHAT)).status, gateway.sent["max_tokens"]) == (200, 4096)


@pytest.mark.parametrize(
    ("complaint", "shows"),
    [
        ("The `reasoning_content` in the thinking mode must be passed back", lambda m: m[1]["reasoning_content"]),
        ("Function call is missing a thought_signature", lambda m: m[1]["tool_calls"][0]["extra_content"]),
        ("Tool call id was x but must be", lambda m: len({m[1]["tool_calls"][0]["id"], m[2]["tool_call_id"][:9]}) == 1),
        ("Unexpected role 'user' after role 'tool'", lambda m: m[3]["role"] == "assistant"),
    ],
)
async def test_what_a_provider_asks_of_a_conversation_is_done_and_remembered(gateway, provider, complaint, shows):
    provider.script(refusal(complaint))

    statuses = [(await gateway.call(CHAT, messages=[*HELLO, *STEP, *HELLO])).status for _ in range(2)]

    refused, reworded, later = (call["body"]["messages"] for call in provider.calls)
    assert statuses == [200, 200] and refused == [*HELLO, *STEP, *HELLO]
    assert shows(reworded) and later == reworded
    assert "2 tries, with" in (await gateway.entries("model"))[0].detail


async def test_a_change_that_did_not_help_is_not_remembered(gateway, provider):
    provider.script(*[refusal("Unexpected role 'user' after role 'tool'")] * 2)
    statuses = [(await gateway.call(CHAT, messages=[*STEP, *HELLO])).status for _ in range(2)]
    assert (statuses, gateway.sent["messages"]) == ([400, 200], [*STEP, *HELLO])


@pytest.mark.parametrize(
    ("route", "field", "bad", "usual"),
    [
        (CHAT, "stream_options", {"odd": 1}, {"include_usage": True}),
        (RESPONSES, "include", ["odd"], ["reasoning.encrypted_content"]),
    ],
)
@pytest.mark.parametrize("is_the_callers", [True, False])
async def test_a_field_is_left_out_for_all_only_if_its_usual_value_was_refused(
    gateway, provider, route, field, bad, usual, is_the_callers
):
    provider.script(refusal(f"{field} is unknown"))
    for value in (bad if is_the_callers else usual, usual):
        assert (await gateway.call(route, stream=True, **{field: value})).status == 200
    assert gateway.sent.get(field) == (usual if is_the_callers else None)


async def test_an_endpoints_thinking_gives_way_to_a_callers_limit(gateway):
    gateway.endpoint("claude", "Anthropic", parameters={"thinking": {"budget_tokens": 9000}, "reasoning_effort": "low"})
    await gateway.call(MESSAGES, max_tokens=1024)
    assert ("thinking" in gateway.sent, gateway.sent["output_config"]) == (False, {"effort": "low"})


TEXT = {"type": "text", "text": "Hi"}
THINKING = {"type": "thinking", "thinking": "", "signature": "s"}


@pytest.mark.parametrize(
    ("route", "complaint", "given", "kept"),
    [
        (
            MESSAGES,
            "Invalid `signature` in `thinking` block",
            [{"role": "assistant", "content": [THINKING]}, {"role": "assistant", "content": [THINKING, TEXT]}],
            [{"role": "assistant", "content": [TEXT]}],
        ),
        (
            RESPONSES,
            "The encrypted content for item rs_1 could not be verified.",
            [{"type": "reasoning", "encrypted_content": "x"}, {"type": "function_call", "id": "fc_1", "call_id": "c"}],
            [{"type": "function_call", "call_id": "c"}],
        ),
        (CHAT, "property 'reasoning_content' is unsupported", [STEP[0] | {"reasoning_content": "Hm."}], [STEP[0]]),
    ],
    ids=["thinking", "items", "content"],
)
async def test_reasoning_that_is_refused_is_left_out_of_that_call_alone(
    gateway, provider, route, complaint, given, kept
):
    field = "input" if route is RESPONSES else "messages"
    provider.script(refusal(complaint))

    answers = [await gateway.call(route, **{field: given}) for _ in range(2)]

    assert [call["body"][field] for call in provider.calls] == [given, kept, given]
    assert [answer.headers.get("Procfab-Reasoning") for answer in answers] == ["dropped", None]


@pytest.mark.parametrize(("prompt", "is_learnt"), [("Hello", True), ("Use /v1/responses", False)])
async def test_a_wish_for_responses_is_remembered_unless_it_may_be_a_quotation(gateway, provider, prompt, is_learnt):
    provider.script(refusal(WANTS_RESPONSES))

    answer = await gateway.call(CHAT, messages=[{"role": "user", "content": prompt}])

    assert (answer.status, answer.error["message"]) == (400, WANTS_RESPONSES)
    assert answer.headers["Procfab-Dialect"] == "Responses"
    learnt = gateway.providers.learnt(gateway.catalogue.lookup(MODEL_ENDPOINT, "gpt"))
    assert not learnt.wants_responses  # until that API has answered
    await gateway.call(RESPONSES)
    assert learnt.wants_responses == is_learnt


async def test_a_silent_connection_to_a_provider_is_kept_alive(gateway, monkeypatch):
    made = []

    class Recorded(socket.socket):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(self)

    monkeypatch.setattr(connections, "socket", type("socket", (), vars(socket) | {"socket": Recorded}))
    await gateway.call(CHAT)

    assert made[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

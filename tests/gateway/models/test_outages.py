"""An error inside a 200 counts as what it says, and a fallback takes over from a provider that is unavailable."""

from decimal import Decimal

import pytest

from tests.support.models import CHAT, COUNT, EMBEDDINGS, GENERATING, MESSAGES, RESPONSES

DOWN = {"when": '-2025"', "status": 503, "message": "down", "repeat": True}
OK = {"text": "ok"}
BUSY = {"error": {"code": 429, "message": "busy upstream"}}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
STARTED = {"type": "message_start", "message": {"usage": {"input_tokens": 40, "cache_read_input_tokens": 60}}}


def failed(code):
    response = {"status": "failed", "error": {"code": code, "message": "its own words"}}
    return [{"type": "response.created", "response": {}}, {"type": "response.failed", "response": response}]


async def with_spare(gateway, route, *others, **spec):
    gateway.endpoint("spare", "Anthropic" if "anthropic" in route.path else "OpenAI", **{"model": "spare-1"} | spec)
    await gateway.start(["gpt", "claude", "spare"], fallbacks=[*others, "spare"])


def models_called(provider):
    return [call["body"]["model"] for call in provider.calls]


@pytest.mark.parametrize(
    ("route", "reply"),
    [
        (CHAT, {"body": BUSY}),
        (CHAT, {"body": {"error": {"code": "503", "message": "busy"}}}),
        (CHAT, {"body": {"error": "upstream is away"}}),
        (CHAT, {"body": {"choices": [{"finish_reason": "error", **BUSY}]}}),
        (CHAT, {"events": [": PROCESSING\n\n", {"choices": [{"delta": {"role": "assistant", "content": ""}}]}, BUSY]}),
        (CHAT, {"events": [{"error": {"type": "invalid_request_error", "code": "tool_use_failed", "message": "bad"}}]}),
        (MESSAGES, {"body": OVERLOADED}),
        (MESSAGES, {"events": [{"type": "ping"}, OVERLOADED]}),
        (RESPONSES, {"events": failed("rate_limit_exceeded")}),
        (RESPONSES, {"events": [{"type": "error", "code": "server_error", "message": "oops"}]}),
    ],
)
async def test_a_passing_error_inside_a_200_is_tried_again_and_costs_nothing(gateway, provider, route, reply):
    provider.script(reply)

    answer = await gateway.call(route, stream="events" in reply)

    assert (answer.status, len(provider.calls), (await gateway.usage()).tokens) == (200, 2, 15)
    assert "error" not in answer.text and "PROCESSING" not in answer.text


@pytest.mark.parametrize(
    ("route", "reply", "status"),
    [
        (CHAT, {"body": {"error": {"code": 402, "message": "its own words"}}}, 402),
        (CHAT, {"body": {"error": {"type": "invalid_request_error", "message": "its own words"}}}, 400),
        (CHAT, {"body": {"error": {"code": "insufficient_quota", "message": "its own words"}}}, 429),
        (RESPONSES, {"events": failed("context_length_exceeded")}, 400),
    ],
)
async def test_a_lasting_error_inside_a_200_gets_its_own_status(gateway, provider, route, reply, status):
    provider.script(reply)

    answer = await gateway.call(route, stream="events" in reply)

    assert (answer.status, answer.error["message"], len(provider.calls)) == (status, "its own words", 1)
    assert (await gateway.usage()).tokens == 0


async def test_a_stream_that_is_cut_short_on_the_second_try_ends_in_an_error(gateway, provider):
    half = {"choices": [{"delta": {"content": "half"}}]}
    provider.script({"events": [{"choices": [{"finish_reason": "error"}], **BUSY}]}, {"events": [half]})
    assert "before the answer was whole" in (await gateway.call(CHAT, stream=True)).events[-1]["error"]["message"]


async def test_an_error_that_comes_with_a_count_is_paid_for_and_left_to_the_client(gateway, provider):
    provider.script({"events": [STARTED, OVERLOADED]})

    answer = await gateway.call(MESSAGES, stream=True)

    assert (answer.status, answer.headers["x-should-retry"], len(provider.calls)) == (502, "true", 1)
    assert (await gateway.usage()).tokens == 100


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Provider returned error", "metadata": {"raw": "no system role"}}},
        {"error": {"message": "failed", "metadata": {"raw": '{"error": {"message": "no system role"}}'}}},
        {"error": {"message": "failed", "metadata": {"provider_name": "A", "raw": {"message": "no system role"}}}},
        [{"error": {"code": 400, "message": "no system role"}}],
        {"detail": "no system role"},
    ],
)
async def test_the_cause_is_found_wherever_a_provider_puts_it(gateway, provider, body):
    provider.script({"status": 400, "body": body})
    assert (await gateway.call(CHAT)).error["message"].endswith("no system role")
    assert (await gateway.entries("model"))[0].error.endswith("no system role")


@pytest.mark.parametrize("route", GENERATING, ids=repr)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_fallback_takes_over_and_each_model_is_charged_at_its_own_price(gateway, provider, route, stream):
    await with_spare(gateway, route, "gpt", "claude", price={"input": 1, "output": 2})
    provider.script(DOWN)

    answer = await gateway.call(route, stream=stream)

    first = route.body["model"]
    assert (answer.status, answer.headers["Procfab-Model"]) == (200, "spare")
    assert models_called(provider) == [f"{first}-2025", f"{first}-2025", "spare-1"]
    entries = await gateway.entries("model")
    assert [(entry.detail.partition(":")[0], bool(entry.error)) for entry in entries] == [
        (first, True),
        ("spare", False),
    ]
    assert (await gateway.usage()).usd == Decimal("0.00002")


async def test_a_fallback_does_not_wait_out_a_long_pause_and_what_was_counted_stays_paid(gateway, provider):
    await with_spare(gateway, MESSAGES)
    provider.script({"status": 429, "headers": {"Retry-After": "30"}}, OK, {"events": [STARTED, OVERLOADED]})

    answers = [await gateway.call(MESSAGES, stream=True) for _ in range(2)]

    assert [answer.text.count("event: message_start") for answer in answers] == [1, 1]
    assert (models_called(provider), gateway.pauses) == (["claude-2025", "spare-1"] * 2, [])
    assert (await gateway.usage()).tokens == 15 + 100 + 15


async def test_a_fallback_takes_over_from_an_endpoint_whose_secret_is_missing(gateway, provider):
    await with_spare(gateway, CHAT, credential=None)
    gateway.server.discard("Secret", "procfab-system", "provider")
    assert ((await gateway.call(CHAT)).status, models_called(provider)) == (200, ["spare-1"])


async def test_when_no_fallback_answers_the_error_has_the_words_of_each(gateway, provider):
    await with_spare(gateway, CHAT)
    provider.script(DOWN, {"status": 401, "message": "bad key"})

    answer = await gateway.call(CHAT)

    assert (answer.status, answer.error["message"]) == (503, 'down; its fallback "spare" failed too: bad key')


@pytest.mark.parametrize(
    ("route", "reply", "headers"),
    [
        (CHAT, {"status": 400}, None),
        (CHAT, {"text": "one two three", "cut": 3}, None),
        (CHAT, DOWN, {"Procfab-Fallback": "off"}),
        (EMBEDDINGS, DOWN, None),
        (COUNT, DOWN, None),
    ],
    ids=["a refusal", "after output", "the client's own", "embeddings", "a count"],
)
async def test_where_another_model_would_be_wrong_none_is_called(gateway, provider, route, reply, headers):
    await with_spare(gateway, route)
    provider.script(reply)

    answer = await gateway.call(route, headers, **{"stream": True} if "cut" in reply else {})

    assert "error" in answer.text and "spare-1" not in models_called(provider)


async def test_a_fallback_that_the_budget_cannot_pay_for_ends_the_request(gateway, provider):
    gateway.endpoint("spare", model="spare-1", price={"input": 10**4, "output": 10**4})
    await gateway.start(["gpt", "spare"], fallbacks=["spare"], budget={"usd": "0.01"})
    provider.script(DOWN)

    assert (await gateway.call(CHAT)).status == 402
    assert "spare-1" not in models_called(provider)


async def test_each_try_is_counted_once_and_each_answer_is_timed(gateway, provider):
    provider.script({"status": 503}, {"body": BUSY}, OK, {"status": 400}, {"text": "a b c", "cut": 3}, OK)
    provider.script({"finish": "error"})
    for stream in (False, False, True, True, False):
        await gateway.call(CHAT, stream=stream)

    def figures(metric, suffix, label):
        (family,) = metric.collect()
        return {sample.labels[label]: sample.value for sample in family.samples if sample.name.endswith(suffix)}

    assert figures(gateway.providers.tries, "_total", "outcome") == {"unavailable": 4, "refused": 1, "ok": 2}
    assert figures(gateway.providers.latency, "_count", "streamed") == {"false": 2, "true": 2}

"""The gateway in front of llama.cpp's server. The model is tiny, so these check protocol and accounting alone."""

import json
import re
from decimal import Decimal

import pytest

from e2e.harness import ROOT, Endpoint
from e2e.harness.models import frameworks_image
from e2e.harness.programs import run

pytestmark = pytest.mark.slow

EVERY_API = """
    import anthropic, openai

    ASK = [{"role": "user", "content": "Count from one to twenty, in words."}]

    async def on_input(ctx, input):
        gpt, claude, calls = openai.OpenAI(), anthropic.Anthropic(), {}

        def note(name, text, input, cached, output):
            calls[name] = {"text": text, "input": input - cached, "cached": cached, "output": output}

        def note_chat(name, text, usage):
            note(name, text, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens)

        def note_response(name, response):
            usage = response.usage
            cached = usage.input_tokens_details.cached_tokens
            note(name, response.output_text, usage.input_tokens, cached, usage.output_tokens)

        def note_message(name, message):
            usage = message.usage
            cached = usage.cache_read_input_tokens
            note(name, message.content[0].text, usage.input_tokens + cached, cached, usage.output_tokens)

        chat = {"model": "local", "messages": ASK, "max_completion_tokens": 6, "temperature": 0}
        answer = gpt.chat.completions.create(**chat)
        note_chat("chat", answer.choices[0].message.content, answer.usage)
        *chunks, last = gpt.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True})
        note_chat("chat stream", "".join(chunk.choices[0].delta.content or "" for chunk in chunks), last.usage)

        response = {"model": "smollm2", "input": ASK, "max_output_tokens": 6, "temperature": 0}
        note_response("response", gpt.responses.create(**response))
        note_response("response stream", list(gpt.responses.create(**response, stream=True))[-1].response)

        message = {"model": "smollm2", "messages": ASK, "max_tokens": 6, "extra_body": {"temperature": 0}}
        note_message("message", claude.messages.create(**message))
        with claude.messages.stream(**message) as stream:
            note_message("message stream", stream.get_final_message())
        return {"calls": calls, "counted": claude.messages.count_tokens(model="smollm2", messages=ASK).input_tokens}
"""

SPENDTHRIFT = """
    import json, os, urllib.request

    def call(text):
        body = {"messages": [{"role": "user", "content": text}], "stream": True, "temperature": 0}
        return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())

    async def on_input(ctx, input):
        while True:
            assert b"usage" not in call(input).read()
"""


@pytest.fixture(autouse=True)
def _served(ns):
    assert Endpoint(ns, "local").exists(), "no local model is served; run `make local-model`"


def test_the_official_sdks_are_charged_what_a_real_server_counts(ns):
    spec = {"capabilities": {"models": ["local", "local-anthropic"]}, "worker": {"image": frameworks_image()}}
    roomy = {"resources": {"limits": {"cpu": "1", "memory": "512Mi"}}}

    status = ns.contract("sdks", EVERY_API, constraints=roomy, **spec).run().reaches("Succeeded")

    calls = list(status["result"]["calls"].values())
    assert len(calls) == 6 and all(call["text"] and 1 <= call["output"] <= 6 for call in calls)
    assert {call["input"] + call["cached"] for call in calls} == {status["result"]["counted"]}
    input, cached, output = (sum(call[kind] for call in calls) for kind in ("input", "cached", "output"))
    assert cached > 0
    assert status["usage"]["tokens"] == input + cached + output
    assert Decimal(status["usage"]["usd"]) == Decimal(10 * input + cached + 40 * output).scaleb(-8)


def test_a_real_server_is_held_to_a_budget_by_a_caller_that_sets_no_limit(ns):
    spec = {"capabilities": {"models": ["local"]}, "constraints": {"budget": {"tokens": 80}}}

    status = (
        ns.contract("spendthrift", SPENDTHRIFT, **spec)
        .run("Write a long story.")
        .reaches("Terminated", "BudgetExceeded")
    )

    assert 30 < status["usage"]["tokens"] <= 80


def test_the_estimate_for_ordinary_text_is_generous_and_not_wasteful(ns):
    text = 20 * (
        "The checkout service has restarted four times since Tuesday. Its log shows that the database refused a "
        "connection just before each restart, so please find out whether the password was changed, and by whom. "
    )
    server = "/api/v1/namespaces/procfab-local-model/services/llama:8080/proxy"
    counted = ns.kubectl("create", "--raw", f"{server}/tokenize", "-f", "-", stdin=json.dumps({"content": text}))
    real = len(json.loads(counted)["tokens"])
    spec = {"capabilities": {"models": ["local"]}, "constraints": {"budget": {"tokens": 1}}}

    status = ns.contract("spendthrift", SPENDTHRIFT, **spec).run(text).reaches("Terminated", "BudgetExceeded")

    assert 1.3 < int(re.search(r"may cost (\d+) tokens", status["message"])[1]) / real < 1.8


def test_the_demo_runs_an_agent_with_no_code_through_each_api(ns):
    output = run("env", "MODEL=local", ROOT / "examples/first-agent/demo", ns.name)

    assert 'answer: {"summary":' in output and "Terminated (BudgetExceeded)" in output
    for api in ("chat-completions", "responses", "messages"):
        assert re.search(rf"^by-{api}: .*7", output, re.MULTILINE), output
    children = [each["spec"] for each in ns.list("AgentProcess") if each["spec"]["contract"] == "weather"]
    assert [child["input"] for child in children] == [{"city": "Oslo"}] * 3

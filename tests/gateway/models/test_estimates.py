"""The size of an input. e2e/test_local_model.py compares the estimate with a real tokenizer."""

import random
import unicodedata

import pytest

from procfab.gateway.models.dialects import ChatCompletions, Embeddings, Messages, Responses
from procfab.gateway.models.screening import Screen
from tests.gateway.models.steps import counted

FIELDS = ChatCompletions.fields | Embeddings.fields | Messages.fields | Responses.fields
MEGABYTE = "A" * 2**20


def size(**body):
    return counted(Screen("gpt", ()).size(body, FIELDS))[0]


def size_of(*parts):
    return size(messages=[{"role": "user", "content": list(parts)}])


@pytest.mark.parametrize("alphabet", ["abc ", "0123456789", '{}"\\\n', "日本語", "🙂🧪", "\ufdfa\u3300"])
def test_the_bound_allows_a_token_for_every_byte_even_after_normalisation(alphabet):
    text = "".join(random.Random(1).choices(alphabet, k=500))
    found = size(input=text)
    assert found.bound >= max(len(text.encode()), len(unicodedata.normalize("NFKC", text).encode()))
    assert 100 < found.estimate <= found.bound


@pytest.mark.parametrize(
    "body",
    [
        {"system": MEGABYTE},
        {"instructions": MEGABYTE},
        {"tools": [{"name": "f", "input_schema": {"properties": {MEGABYTE: {}}}}]},
        {"response_format": {"json_schema": {"description": MEGABYTE}}},
        {"chat_template_kwargs": {"preamble": MEGABYTE}},
        {"input": [{"type": "function_call_output", "output": f"data:{MEGABYTE}"}]},
        {"input": [7] * 2**20},
        {"messages": [{"content": [{"type": "document", "source": {"type": "text", "data": MEGABYTE}}]}]},
        {"messages": [{"content": [{"type": "document", "source": {"type": "content", "content": MEGABYTE}}]}]},
        {"messages": [{"role": "user", "type": "image", "content": MEGABYTE}]},
        {"messages": [{"content": [{"type": "image_url", "text": MEGABYTE}]}]},
    ],
    ids=lambda body: next(iter(body)),
)
def test_text_counts_wherever_it_is(body):
    found = size(**body)
    assert found.estimate > 2**19 and found.bound >= 2**20


@pytest.mark.parametrize(
    ("part", "most"),
    [
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{MEGABYTE}"}}, 3000),
        ({"type": "input_image", "image_url": f"data:image/png;base64,{MEGABYTE}"}, 3000),
        ({"type": "tool_result", "content": [{"type": "image", "source": {"type": "base64", "data": MEGABYTE}}]}, 3000),
        ({"type": "input_audio", "input_audio": {"data": MEGABYTE, "format": "mp3"}}, 3000),
        ({"type": "file", "file": {"file_data": MEGABYTE}}, 30_000),
        ({"type": "document", "source": {"type": "base64", "data": MEGABYTE}}, 30_000),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_media_are_not_counted_as_their_base64(part, most):
    found = size_of(part)
    assert 1500 < found.estimate < most and found.bound > 10 * found.estimate


def test_a_dialect_adds_its_template_for_each_input():
    assert Embeddings({"input": ["a"] * 100}).overhead.bound >= 100 * Embeddings({"input": "a"}).overhead.bound


def test_a_long_run_of_accents_is_sized_without_being_put_in_order():
    text = "a" + "\u0301" * 500_000 + "\u0316" * 500_000  # to normalise it whole would take most of an hour
    assert size_of({"type": "text", "text": text}).bound >= len(text.encode())

"""Large JSON is checked without being parsed, and must get the verdict that parsing it would."""

import json

import pytest
from hypothesis import strategies as st

from procfab.model import envelopes, protocol, scanning, values
from tests.support.fuzzing import fuzzed

TEXT = st.text('[]{},:"\\ue0a\n\0é😀', max_size=6)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.just(10**400)
SCALARS = st.none() | st.booleans() | NUMBERS | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)


def run(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(scanning, "SMALL", 0)
    monkeypatch.setattr(scanning, "_SLICE", 3)  # so that every kind of token is cut somewhere


@fuzzed(150, value=VALUES, escaped=st.booleans(), indent=st.sampled_from([None, 1]), depth=st.sampled_from([0, 61, 63]))
def test_a_value_is_kept_whole_on_one_line_or_refused_as_its_parsed_form_is(value, escaped, indent, depth):
    for _ in range(depth):
        value = [value]
    checked = run(scanning.checked(json.dumps(value, ensure_ascii=escaped, indent=indent).encode()))
    assert checked.fault == values.check(value).fault
    assert checked.fault or (json.loads(checked.data) == value and b"\n" not in checked.data)


@pytest.mark.parametrize(
    "data",
    [
        b"[1e400]",
        b"[-1.5E+999]",
        b"[1" + b"0" * 400 + b".0]",
        b"[" + b"9" * 5000 + b"]",
        b"[NaN]",
        b"[1,]",
        b"1 2",
        b'"\xff"',
        b'"\xe2\x82"',
        b'"\\ud800"',
        b'"a\nb"',
        b"[" * 5000 + b"]" * 5000,
    ],
    ids=lambda data: ascii(data[:12]),
)
def test_what_a_worker_could_not_read_is_refused(data):
    with pytest.raises(ValueError, match=r"\w"):
        values.encode(run(scanning.checked(data)), "it")


@pytest.mark.parametrize("data", [b"[1e308,1e-999]", b'["1e999"]', b"[0." + b"0" * 400 + b"1]"], ids=len)
def test_numbers_at_the_edge_are_kept(data):
    assert run(scanning.checked(data)) == values.Checked(data)


def test_the_size_limit_is_on_utf8_however_the_text_was_escaped(monkeypatch):
    text = '\\u00e9é"😀\x01' * 10
    size = len(values.dump(text).encode())
    for module in (scanning, values):
        monkeypatch.setattr(module, "MAX_VALUE_BYTES", size)
    assert json.loads(run(scanning.checked(json.dumps(text).encode())).data) == text
    assert "the limit is" in run(scanning.checked(json.dumps(text + "é").encode())).fault


@fuzzed(50, listed=st.lists(VALUES, min_size=1, max_size=5))
def test_the_items_of_a_list_are_counted_exactly(listed):
    data = json.dumps(listed).encode()
    assert [run(scanning.has_more_items(data, most)) for most in (len(listed) - 1, len(listed))] == [True, False]


@fuzzed(30, value=VALUES)
def test_a_call_is_taken_apart_with_its_values_as_bytes(value):
    effect = {"key": "k", "kind": "spawn", "args": {"contract": "c", "budget": {"tokens": 1}, "input": [value]}}
    call = {"turn": "t", "after": 0, "effects": [effect | {"outcome": None}]}
    found = run(envelopes.unpack(json.dumps(call).encode(), protocol.SHAPES["effects"]))
    arguments = found["effects"][0]["args"]
    arguments["input"] = json.loads(arguments["input"].data)
    assert found == call


@fuzzed(150, value=VALUES, escaped=st.booleans())
def test_a_value_is_respelt_as_a_small_one_is_stored(value, escaped):
    sent = json.dumps([value], ensure_ascii=escaped).replace("[", "[1.50, 1E2, ", 1).encode()
    assert run(scanning.respelt(run(scanning.checked(sent)).data)) == scanning.parsed(sent).data


@fuzzed(150, value=VALUES, key=TEXT)
def test_a_key_is_repeated_only_within_one_object_however_it_is_spelt(value, key):
    inner, plain, escaped = values.dump(value), values.dump(key), json.dumps(key)
    assert not run(scanning.repeats_a_key(f"{{{plain}:[{inner},{{{escaped}:{inner}}}]}}".encode()))
    assert run(scanning.repeats_a_key(f"[{{{plain}:{inner},{escaped}:1}}]".encode()))

"""Hypothesis with a fixed seed, and ways to spoil what is valid. `SEED` and `EFFORT` make a run differ, or last."""

import json
import os

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

SEED = int(os.environ.get("SEED", "1"))
EFFORT = int(os.environ.get("EFFORT", "1"))


def fuzzed(examples, **strategies):
    """Examples share their fixtures, so a failure is not shrunk: running it again would meet another state."""
    chosen = settings(
        max_examples=examples * EFFORT,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    return lambda test: seed(SEED)(chosen(given(**strategies)(test)))


def _nested(depth):
    return json.loads("[" * depth + "]" * depth)


ODD_TEXT = ["", " ", "\0", "a\0b", "\ud800", "\r\n", "'; --", "%s{0}", "\x1b[2J", "é😀", "/", "..", "0", "x" * 5000]
ODD_NUMBERS = [
    0,
    -1,
    1,
    0.5,
    -0.0,
    2**31,
    2**63,
    -(2**63) - 1,
    10**400,
    1e308,
    -1e308,
    5e-324,
    float("inf"),
    float("nan"),
]
ODD_SHAPES = [
    None,
    True,
    False,
    [],
    {},
    [None],
    [[]],
    [{}],
    {"": None},
    {"\0": 1},
    {"\ud800": 1},
    _nested(70),
    _nested(400),
]
odd_values = st.one_of(*map(st.sampled_from, (ODD_TEXT, ODD_NUMBERS, ODD_SHAPES)), st.text(max_size=8), st.integers())


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list) and len(path) < 8:
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[step], (*path, step))


def _replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    if len(path) == 1 and new is ...:
        del copy[path[0]]
    else:
        copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


@st.composite
def spoiled(draw, value):
    """The JSON value, with up to three parts left out or replaced by something odd."""
    for _ in range(draw(st.sampled_from([1, 1, 1, 2, 3, 0]))):
        path = draw(st.sampled_from([*_places(value)][::-1]))
        value = _replaced(value, path, draw(odd_values | st.just(...) if path else odd_values))
    return value


@st.composite
def garbled(draw, data):
    """The bytes, with up to three stretches cut out or replaced."""
    marks = st.sampled_from(
        [b"", b"\r", b"\n", b"\r\n", b"\n\n", b"\0", b"\xff", b":", b" ", b"-1", b"9" * 30, b"/../"]
    )
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(marks | st.binary(max_size=4)) + data[at + draw(st.sampled_from([0, 1, 4, 10**6])) :]
    return data


@st.composite
def chunked(draw, data):
    cuts = sorted(draw(st.lists(st.integers(0, len(data)), max_size=8)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]

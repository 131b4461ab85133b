"""The profiles' prompt caches, by which tests measure the share of cache reads."""

import pytest

from e2e.harness.scripted import PROFILES
from tests.providers.bodies import USER, messages, messages_step, messages_tool, responses

MARK = {"type": "ephemeral"}
TEXT = "kiwi " * 1000
SAID = {"role": "assistant", "content": "Hi"}
TURNS = SAID, {"role": "user", "content": TEXT}
TOOLS = [messages_tool(description=TEXT, cache_control=MARK)]
SYSTEM = [{"type": "text", "text": TEXT, "cache_control": MARK}]


def usage(name, *requests):
    """Of the last request, in thousands of tokens: (neither read nor written, read, written)."""
    profile = PROFILES[name]()
    *_, last = [profile.complete(request, {})["usage"] for request in requests]
    return tuple(last[count] // 1000 for count in ("input", "cached", "written"))


def marked(*turns, **changes):
    return messages(*turns, **{"tools": TOOLS, "system": SYSTEM, "cache_control": MARK} | changes)


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (marked(*TURNS), (0, 3, 0)),
        (marked(*TURNS, *TURNS), (0, 3, 1)),
        (marked(*TURNS, cache_control=None), (1, 2, 0)),
        (marked(SAID | {"content": "Ho"}, TURNS[1]), (0, 2, 1)),
        (marked(*TURNS, tool_choice={"type": "none"}), (0, 2, 1)),
        (marked(*TURNS, output_config={"effort": "low"}), (0, 2, 1)),
        (marked(*TURNS, system=[{"type": "text", "text": "Today is Monday."}, *SYSTEM]), (0, 1, 2)),
        (marked(*TURNS, tools=[messages_tool(name="g"), *TOOLS]), (0, 0, 3)),
        (marked(*TURNS, model="another"), (0, 0, 3)),
        (marked(*TURNS, *[SAID, USER] * 9, USER), (0, 3, 0)),
        (marked(*TURNS, *[SAID, USER] * 10), (0, 2, 1)),
        (marked(*TURNS, *messages_step(*"abcdefghijkl")), (0, 3, 0)),
    ],
)
def test_anthropic_reads_up_to_the_first_change(second, expected):
    assert usage("anthropic", marked(*TURNS), second) == expected


def test_anthropic_caches_nothing_unless_asked_and_nothing_short():
    short = messages(cache_control=MARK)
    profile = PROFILES["anthropic"]()

    assert usage("anthropic", messages(*TURNS), messages(*TURNS)) == (1, 0, 0)
    assert [profile.cached(short), profile.cached(short)] == [(0, 0), (0, 0)]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (responses(*TURNS, *[SAID, USER] * 20, instructions=TEXT), (0, 2, 0)),
        (responses(*TURNS, *TURNS, instructions=TEXT), (0, 2, 1)),
        (responses(SAID, USER, instructions=TEXT), (0, 0, 1)),
        (responses(*TURNS, instructions=TEXT + "."), (0, 0, 2)),
        (responses(*TURNS, instructions=TEXT, prompt_cache_options={"mode": "explicit"}), (2, 0, 0)),
    ],
)
def test_openai_reads_an_earlier_prompt_that_this_one_continues(second, expected):
    assert usage("openai", responses(*TURNS, instructions=TEXT), second) == expected

"""Whether a reply can be used, and which of its words are more than thoughts."""

import json
import re
from typing import Literal

from procfab_worker import Reply

Ending = Literal["whole", "refused", "cut off", "broken"]

_WHOLE = re.compile(r"stop(_sequence)?|(tool|function)_(calls?|use)|end(_turn)?|eos(_token)?|complete(d)?", re.I)
_REFUSED = re.compile(r"content_filter|refus|safety|sensitive|recitation|blocklist|prohibited|guardrail", re.I)
_CUT_OFF = re.compile(r"length|max_.*tokens", re.I)

_OPENING = re.compile(r"<(seed:)?think>|\[THINK\]|◁think▷|<\|channel>|<\|channel\|>analysis")
_CLOSING = re.compile(r"</(seed:)?think>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>")
_LEADING = re.compile(r"<(thinking|thought)>.*?(</\1>|\Z)", re.DOTALL)  # ordinary words, so only at the start
# Where an answer speaks of a closing tag: in a block of code, in a quotation, or in the middle of a sentence.
_MENTION = re.compile(
    r"(?P<block>^ *```(?s:.*?)^ *```)"
    r"""|(?<![^\s(])(?P<quote>[`'"])[^`'"\n]{1,200}(?P=quote)(?![^\s.,;:)])"""
    rf"|(?<=\w )(?:{_CLOSING.pattern})(?= [a-z]|[.,;:)])",
    re.MULTILINE,
)
_MAX_TRIES_AS_JSON = 4


def of(reply: Reply) -> Ending:
    """A reason that is not known to be a normal ending is not taken for one."""
    reason = reply.finish_reason
    if _WHOLE.fullmatch(reason):
        return "whole"
    return "refused" if _REFUSED.search(reason) else "cut off" if _CUT_OFF.search(reason) else "broken"


def words(reply: Reply) -> str:
    """Some servers leave a model's thoughts in its text. Those that sign or encrypt them do not."""
    is_apart = reply.message.keys() & {"thinking_blocks", "reasoning_items"}
    return reply.text.strip() if is_apart and not _OPENING.match(reply.text.lstrip()) else without_thoughts(reply.text)


def without_thoughts(text: str) -> str:
    """A chat template may write the opening tag itself, so a closing one is enough."""
    text = text.strip()
    if _OPENING.match(text):
        text = text[closing.end() :] if (closing := _CLOSING.search(text)) else ""
    starts = [0, *_ends_of_thoughts(text)]
    is_json = (start for start in starts[:_MAX_TRIES_AS_JSON] if _is_json(text[start:]))  # the tag is in its strings
    text = text[next(is_json, starts[-1]) :].strip()
    return "" if _OPENING.match(text) else _LEADING.sub("", text, count=1).strip() if _LEADING.match(text) else text


def _ends_of_thoughts(text: str) -> list[int]:
    ends = {closing.end() for closing in _CLOSING.finditer(text)}
    for mention in _MENTION.finditer(text) if ends else ():
        # Thoughts may leave a fence open. A tag on a line of its own then ends them, unless the block opens it too.
        own_lines = mention[0].splitlines() if mention["block"] and not _OPENING.search(mention[0]) else ()
        if not any(_CLOSING.fullmatch(line.strip()) for line in own_lines):
            ends -= {closing.end() for closing in _CLOSING.finditer(text, *mention.span())}
    return sorted(ends)


def _is_json(words: str) -> bool:
    try:
        json.loads(words.strip().removeprefix("```json").strip("`"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True

"""Whether a reply can be used, and which of its words are more than thoughts."""

import json
import re
from typing import Literal

from procfab_worker import Reply

Ending = Literal["whole", "refused", "cut off", "broken"]

_WHOLE = re.compile(r"stop(_sequence)?|(tool|function)_(calls?|use)|end(_turn)?|eos(_token)?|complete(d)?", re.I)
_REFUSED = re.compile(r"content_filter|refus|safety|sensitive|recitation|blocklist|prohibited|guardrail", re.I)
_CUT_OFF = re.compile(r"length|max_.*tokens", re.I)

# A chat template may write the opening tag itself, so these count wherever they stand, unless they are quoted.
_CLOSING = re.compile(r"</(seed:)?think>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>")
_QUOTED = re.compile(r"""(?<![^\s(])([`'"])[^\s`'"]+\1""")
_OPENING = re.compile(r"\s*(<(seed:)?think>|\[THINK\]|◁think▷|<\|channel>|<\|channel\|>analysis)")
_LEADING = re.compile(r"\s*<(thinking|thought)>.*?(</\1>|\Z)", re.DOTALL)  # ordinary words, so only at the start


def of(reply: Reply) -> Ending:
    """A reason that is not known to be a normal ending is not taken for one."""
    reason = reply.finish_reason
    if _WHOLE.fullmatch(reason):
        return "whole"
    return "refused" if _REFUSED.search(reason) else "cut off" if _CUT_OFF.search(reason) else "broken"


def without_thoughts(words: str) -> str:
    """Some servers leave a reasoning model's thoughts in its text."""
    quoted = {match.end() - 1 for match in _QUOTED.finditer(words)}
    for closing in _CLOSING.finditer(whole := words):
        if closing.end() not in quoted and not _is_json(words):  # or the tag is in one of its strings
            words = whole[closing.end() :]
    if _OPENING.match(words):  # and they never ended
        return ""
    return words[leading.end() if (leading := _LEADING.match(words)) else 0 :].strip()


def _is_json(words: str) -> bool:
    try:
        json.loads(words.strip().removeprefix("```json").strip("`"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True

"""The output limit of a call that sets none."""

import math
import re
from typing import NamedTuple

from procfab.gateway.models.faults import Fault
from procfab.model.catalogue import ModelEndpointSpec
from procfab.model.parameters import OUTPUT_LIMITS

DEFAULT = 32_000  # a model that reasons spends most of it on thought
SAFE = 4096  # every model takes this

_NAMED = re.compile(r"max.?(completion|output|new)?.?tokens|request too large", re.I)
_ABOUT_INPUT = re.compile("input|prompt|context|messages", re.I)
_MAXIMUM = re.compile(r"(?:at most|limit of|maximum(?: value)?(?: of| is)?|\bto|<=|>|\[1,) ?`?([0-9]{4,6})\b", re.I)
_WINDOW = re.compile(r"(?:context (?:length|window|size)|max_model_len)\D{1,12}([0-9]{4,9})", re.I)


class Sizes(NamedTuple):
    """What a provider's refusals have said of its model."""

    window: int | None = None
    max_output: int | None = None


def chosen(spec: ModelEndpointSpec) -> int | None:
    """What the administrator has set."""
    asked = (int(spec.parameters[name]) for name in OUTPUT_LIMITS if name in spec.parameters)
    return min(filter(None, (*asked, spec.max_output_tokens)), default=None)


def default(spec: ModelEndpointSpec, learnt: Sizes) -> int:
    """Some servers refuse a call whose input and limit together pass the window."""
    window = spec.context_window or learnt.window
    return min(filter(None, (chosen(spec) or learnt.max_output or DEFAULT, window and math.ceil(window / 2))))


def after_refusal(fault: Fault, sent: int, input_estimate: int, *, is_last_try: bool) -> tuple[int, Sizes] | None:
    """A lower limit, if the provider may have refused the call for the one that it was sent."""
    words = fault.message
    if sent <= SAFE or fault.status not in (400, 402, 413, 422, 429):
        return None
    if not (_NAMED.search(words) or re.search(rf"\b{sent}\b", words)):
        # A quota may count the limit, and not the tokens that are used. Waiting for it comes first.
        is_suspect = is_last_try if fault.is_transient else fault.status != 429 and not _ABOUT_INPUT.search(words)
        if not (is_suspect and "token" in words.lower()):
            return None
    if fault.status not in (400, 422):
        return SAFE, Sizes()
    if named := _WINDOW.search(words):
        window = int(named[1])
        room = min(window // 2, max(window - input_estimate, SAFE))
        return room if room < sent else SAFE, Sizes(window=window)
    figures = () if _ABOUT_INPUT.search(words) else map(int, _MAXIMUM.findall(words))
    # Rounded, since some name the first figure that is too large.
    most = max((figure // 64 * 64 for figure in figures if SAFE <= figure < sent), default=None)
    return most or SAFE, Sizes(max_output=most)

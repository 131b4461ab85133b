"""How many tokens an input may be, without the provider's tokenizer."""

import math
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from procfab.model.scanning import Steps

# Tokens for each byte, by its kind. Words merge into few tokens; digits, marks and other scripts into many.
_WEIGHTS = {b"a": 0.3, b"A": 0.75, b" ": 0.2, b"0": 1.0, b".": 0.9, b"^": 0.7}
_MEMBERS = {b"a": string.ascii_lowercase, b"A": string.ascii_uppercase, b" ": string.whitespace, b"0": string.digits}
_KINDS = b"".join(
    next((kind for kind, members in _MEMBERS.items() if chr(byte) in members), b"." if byte < 128 else b"^")
    for byte in range(256)
)


@dataclass(frozen=True)
class Size:
    estimate: int = 0  # generous for ordinary input
    bound: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.estimate + other.estimate, self.bound + other.bound)


TEMPLATE = Size(24, 512)  # a chat template may bring a system prompt of its own
TURN_BOUND = 8  # the marks around a message, beyond what its JSON accounts for
TOOL_PREAMBLE = Size(350, 1024)  # the provider's instructions on calling tools
BUILT_IN_TOOL = Size(1000, 8192)  # the client runs it, but the provider writes its definition
TOOLSET = Size(8000, 32_768)  # a family of such tools
IMAGE = Size(2000, 50_000)  # providers scale images down; the dearest counts eight tiles of 5,667
DOCUMENT_BOUND = 2**20  # a PDF is compressed, so only the largest context windows bound it


def weigh(text: str) -> float:
    kinds = text.encode(errors="replace").translate(_KINDS)
    return sum(kinds.count(kind) * weight for kind, weight in _WEIGHTS.items())


def of_text(pieces: Iterable[str]) -> Steps[Size]:
    """A token holds at least one byte, though some tokenizers first expand ligatures and the like."""
    counts, bound = dict.fromkeys(_WEIGHTS, 0), 0
    for text in pieces:
        kinds = text.encode(errors="replace").translate(_KINDS)
        counts = {kind: count + kinds.count(kind) for kind, count in counts.items()}
        bound += len(kinds) + (0 if text.isascii() else _expansion(text))
        yield
    return Size(math.ceil(sum(counts[kind] * weight for kind, weight in _WEIGHTS.items())), bound)


def _expansion(text: str) -> int:
    """Character by character: to normalise a long run of accents takes quadratic time."""
    growth = {c: more for c in set(text) if (more := _bytes(unicodedata.normalize("NFKC", c)) - _bytes(c)) > 0}
    counts = Counter(filter(growth.__contains__, text)) if growth else {}
    return sum(growth[c] * count for c, count in counts.items())


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def of_audio(encoded_bytes: int) -> Size:
    """The bound is for 32 tokens a second at 8 kbit/s, the estimate for 10 at 32 kbit/s."""
    return Size(encoded_bytes // 500 + 16, encoded_bytes // 40 + 1500)


def of_document(encoded_bytes: int) -> Size:
    return Size(min(encoded_bytes // 40 + IMAGE.estimate, DOCUMENT_BOUND), DOCUMENT_BOUND)

"""A provider's prompt cache. Nothing in it expires."""

import hashlib
import itertools
import json
import math
from dataclasses import dataclass
from functools import cached_property

CHARS_PER_TOKEN = 4


def tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


@dataclass
class Block:
    """A part of a prompt. A breakpoint asks for the prompt up to the end of it to be cached."""

    content: object
    is_breakpoint: bool = False
    setting: object = None  # what else must be the same for a match, and costs no tokens
    shares_position: bool = False  # with the block before it, as the look-back counts

    @cached_property
    def text(self) -> str:
        """The keys of a message have no order, but those within a schema or a call's arguments do."""
        content = self.content
        return json.dumps(dict(sorted(content.items())) if isinstance(content, dict) else content, ensure_ascii=False)

    @property
    def tokens(self) -> int:
        return tokens(self.text)


class PrefixCache:
    def __init__(self) -> None:
        self._prefixes: set[bytes] = set()

    def use(self, model: str, prompt: list[Block], minimum: int, look_back: float = math.inf) -> tuple[int, int]:
        """Returns the tokens read and written.

        A prefix is found only where an earlier request had a breakpoint, and at most `look_back` positions are tried
        from each breakpoint of this one. A prefix of fewer than `minimum` tokens is not written.
        """
        digest, prefixes = hashlib.sha256(model.encode()), []
        for block in prompt:
            digest.update(ascii((block.text, block.setting)).encode())
            prefixes.append(digest.digest())
        sizes = list(itertools.accumulate(block.tokens for block in prompt))
        ends = [n for n, block in enumerate(prompt) if block.is_breakpoint and sizes[n] >= minimum]
        at = list(itertools.accumulate(not block.shares_position for block in prompt))
        tried = {n for end in ends for n in range(end + 1) if at[end] - at[n] < look_back}
        read = max((sizes[n] for n in tried if prefixes[n] in self._prefixes), default=0)
        self._prefixes.update(prefixes[end] for end in ends)
        return read, sizes[ends[-1]] - read if ends else 0

"""A model's reply as it is put together, from either API, whole or in pieces."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from procfab_worker.gateway import Listener
from procfab_worker.protocol import Message


class BrokenReply(Exception):
    """The reply stopped short, or the provider reported an error in the midst of it."""


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    echo: Message = field(default_factory=dict)  # what the provider wants back with the call


class Draft:
    def __init__(self, listener: Listener | None = None) -> None:
        self.calls: list[DraftCall] = []
        self.thinking: list[Message] = []
        self.finish_reason: str | None = None
        self.usage: dict[str, int] = {}
        self.is_whole = False
        self.open: dict[object, Any] = {}  # a stream's calls and thinking blocks, by its own index
        self._text: list[str] = []
        self._listener = listener

    def say(self, text: str | None) -> None:
        if text:
            if not isinstance(text, str):
                raise TypeError(f"its text is of type {type(text).__name__}")
            self._text.append(text)
            if self._listener:
                self._listener(text)

    def finish(self) -> Message:
        """What the journal keeps, and `Reply` reads."""
        if not self.is_whole:
            raise BrokenReply("the reply ended before it was complete")
        seen = {""}
        for call in self.calls:
            call.id, call.name = str(call.id or ""), str(call.name or "")
            if call.id in seen:
                call.id = os.urandom(5).hex()[:9]  # nine letters or digits is the one form that all providers take
            seen.add(call.id)
        reason = str(self.finish_reason or "stop")
        reply = {
            "text": "".join(self._text),
            "toolCalls": [vars(call) for call in self.calls],
            "thinking": self.thinking,
            "finishReason": "tool_calls" if self.calls and reason == "stop" else reason,
            "usage": self.usage,
        }
        # A stream may split a surrogate pair, and a model may produce half of one.
        text = json.dumps(reply, ensure_ascii=False, allow_nan=False)
        return dict(json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))


def count_of(usage: Message, name: str) -> int:
    """A figure that makes no sense counts as none, as in the gateway."""
    count = usage.get(name)
    return int(count) if isinstance(count, int | float) and 0 <= count <= 10**9 else 0


def words_of(body: object) -> str | None:
    """An error's message, wherever a server puts it."""
    if isinstance(body, dict):
        return words_of(body.get("error") or body.get("message") or body.get("detail"))
    return body if isinstance(body, str) else None

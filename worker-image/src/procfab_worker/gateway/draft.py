"""A model's reply as it is put together, from any API, whole or in pieces."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from procfab_worker.gateway import Listener
from procfab_worker.protocol import Message


class BrokenReply(Exception):
    """The reply stopped short, or the provider reported an error in the midst of it, which then has a `status`."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    echo: Message = field(default_factory=dict)  # what the provider wants back with the call


class Draft:
    def __init__(self, listener: Listener | None = None) -> None:
        self.calls: list[DraftCall] = []
        self.echo: Message = {}  # what the provider wants back with the message
        self.layout: list[Message] = []  # the order of its parts, where the API has one; see `reasoning.arranged`
        self.refusal: str | None = None
        self.finish_reason: str | None = None
        self.usage: dict[str, int] = {}
        self.is_whole = False
        self.open: dict[object, Any] = {}  # the parts that a stream has begun, by its own index
        self._text: list[str] = []
        self._shown: list[str] = []
        self._listener = listener

    def say(self, text: str | None, *, show: bool = True) -> None:
        if not text:
            return
        if not isinstance(text, str):
            raise TypeError(f"its text is of type {type(text).__name__}")
        self._text.append(text)
        if self.layout and self.layout[-1]["type"] == "text":
            self.layout[-1]["length"] += len(text)
        if show and self._listener:
            self._shown.append(text)
            self._listener(text)

    def refuse(self, words: str | None, *, show: bool = True) -> None:
        if words:
            self.say(words, show=show)
            self.refusal = (self.refusal or "") + words

    def forget_text(self) -> None:
        """A better version follows."""
        self._text.clear()

    def stop_at(self, sequences: list[str]) -> None:
        """For an API that has no stop sequences of its own."""
        text = "".join(self._text)
        if found := [text.index(sequence) for sequence in sequences if sequence and sequence in text]:
            self._text, self.calls, self.finish_reason = [text[: min(found)]], [], "stop"

    def finish(self) -> Message:
        """What the journal keeps, and `Reply` reads."""
        if not self.is_whole:
            raise BrokenReply("the reply ended before it was complete")
        text = "".join(self._text)
        if self._listener and text != "".join(self._shown):
            self._listener(None)
            self._listener(text)
        seen = {""}
        for call in self.calls:
            call.id, call.name = str(call.id or ""), str(call.name or "")
            if call.id in seen:
                call.id = os.urandom(5).hex()[:9]  # nine letters or digits is the one form that all providers take
            seen.add(call.id)
        reason = "content_filter" if self.refusal else str(self.finish_reason or "stop")
        reply = {
            "text": text,
            "toolCalls": [vars(call) for call in self.calls],
            "echo": self.echo,
            "refusal": self.refusal,
            "finishReason": "tool_calls" if self.calls and reason == "stop" else reason,
            "usage": self.usage,
        }
        # A stream may split a surrogate pair, and a model may produce half of one.
        written = json.dumps(reply, ensure_ascii=False, allow_nan=False)
        return dict(json.loads(written.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))


def count_of(usage: Message, name: str) -> int:
    """A figure that makes no sense counts as none, as in the gateway."""
    count = usage.get(name)
    return int(count) if isinstance(count, int | float) and 0 <= count <= 10**9 else 0


def words_of(body: object) -> str | None:
    """An error's message, wherever a server puts it."""
    if isinstance(body, dict):
        return words_of(body.get("error") or body.get("message") or body.get("detail"))
    return body if isinstance(body, str) else None


def checked(body: Message) -> Message:
    """Raises the error that a reply or an event holds. The gateway has given a status to one of the provider's."""
    if error := body.get("error"):
        status = error.get("status") if isinstance(error, dict) else None
        raise BrokenReply(words_of(body) or json.dumps(error)[:1000], status if isinstance(status, int) else 0)
    return body

"""What models and tools give back."""

import json
from dataclasses import dataclass
from typing import Any

from procfab_worker import values
from procfab_worker.protocol import Message


@dataclass(frozen=True)
class ToolCall:
    """A model's wish to call a tool. `arguments` is None if `raw_arguments` is not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | None
    raw_arguments: str


@dataclass(frozen=True)
class Usage:
    """Tokens, as the provider reported them. `input` includes cached ones."""

    input: int = 0
    output: int = 0


@dataclass(frozen=True)
class Reply:
    """A model's reply. `message` is what to append to the conversation.

    `model` is the ModelEndpoint that gave it, which may be a fallback. `refusal` is why the model declined, if it said.
    """

    text: str
    tool_calls: list[ToolCall]
    finish_reason: str
    usage: Usage
    message: Message
    model: str | None = None
    refusal: str | None = None

    def __str__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, reply: Message) -> "Reply":
        drafts = reply["toolCalls"]
        calls = [ToolCall(c["id"], c["name"], _arguments(c["arguments"]), c["arguments"]) for c in drafts]
        message = {"role": "assistant", "content": reply["text"] or (None if calls else "")}
        if calls:
            message["tool_calls"] = [_written(call) | draft["echo"] for call, draft in zip(calls, drafts, strict=True)]
        if reply.get("thinking"):  # as the first release journalled it
            message["thinking_blocks"] = reply["thinking"]
        message |= reply.get("echo", {})
        usage = Usage(**reply["usage"])
        return cls(
            reply["text"], calls, reply["finishReason"], usage, message, reply.get("model"), reply.get("refusal")
        )


def _arguments(raw: str) -> dict[str, Any] | None:
    try:
        arguments = json.loads(raw.strip() or "{}", strict=False)
        if isinstance(arguments, str):  # encoded twice
            arguments = json.loads(arguments)
        return values.checked(arguments, "arguments", values.Limits(depth=48)) if isinstance(arguments, dict) else None
    except (ValueError, RecursionError):
        return None


def _written(call: ToolCall) -> Message:
    """Servers refuse a conversation that holds a nameless call or arguments that are not JSON, even their own."""
    arguments = values.encode(call.arguments or {}).decode()
    return {"id": call.id, "type": "function", "function": {"name": call.name or "unnamed", "arguments": arguments}}


class ToolResult(dict[str, Any]):
    """MCP's result as it is, with `content` and perhaps `structuredContent` and `isError`."""

    @property
    def is_error(self) -> bool:
        return bool(self.get("isError"))

    @property
    def structured(self) -> Any:
        return self.get("structuredContent")

    @property
    def text(self) -> str:
        """Its text, with a note in the place of each part that is not text."""
        if not self.get("content") and self.structured is not None:
            return values.encode(self.structured).decode()
        return "\n".join(map(_text_of, self.get("content") or ()))


def _text_of(part: Message) -> str:
    inner = part.get("resource") or part
    if isinstance(text := inner.get("text"), str):
        return text
    return f"[{' '.join(filter(None, [part.get('type'), inner.get('mimeType'), inner.get('uri')]))}]"


@dataclass(frozen=True)
class BackgroundCall:
    """A tool call that goes on. Its result comes as the alarm with this `id`, or from `ctx.poll(id)`."""

    id: str

"""Keeping a conversation within the model's context window."""

from collections.abc import Awaitable, Callable
from typing import Any

from procfab_worker import Context
from procfab_worker.runners.agent import prompts, text
from procfab_worker.runners.agent.memory import MIN_MESSAGE_BYTES, Memory, Message, boundaries, shortened

DEFAULT_TOKENS = 128_000
MIN_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS = 4096, 32_000  # to keep free, where the endpoint sets no limit
BYTES_PER_TOKEN = 3.0  # prose has more, JSON and logs about this
FULL = 0.8
MAX_BYTES = 2 * 1024 * 1024  # whatever the window, since the conversation is kept in `ctx.state`
MAX_RESULT_BYTES = 64 * 1024


class Window:
    def __init__(self, ctx: Context, model: dict[str, Any], ask: Callable[[str], Awaitable[str]]) -> None:
        self.tokens: int = model.get("contextWindow") or DEFAULT_TOKENS
        limit = model.get("maxOutputTokens") or min(max(self.tokens // 4, MIN_OUTPUT_TOKENS), MAX_OUTPUT_TOKENS)
        output = min(limit, self.tokens // 2)
        self._bytes = min(int((self.tokens - output) * FULL * BYTES_PER_TOKEN), MAX_BYTES)
        self._ctx = ctx
        self._ask = ask

    def result_limit(self, calls: int) -> int:
        """The bytes that each result of a step may take."""
        return max(min(self._bytes // 3 // calls, MAX_RESULT_BYTES), MIN_MESSAGE_BYTES)

    def shrink_below(self, size: int) -> None:
        """The provider refused a request of this size, so the window is smaller than it seemed."""
        self._bytes = min(self._bytes, size) * 2 // 3

    async def make_room(self, memory: Memory, fixed: int) -> None:
        """Summarise earlier requests, then this one's earlier steps. `fixed` is the size of the prompt and tools."""
        room = max(self._bytes - fixed, self._bytes // 4)
        steps = memory.thread.messages
        if text.size(memory.transcript) > room:
            await self._summarise(memory.history, 0, _recent(memory.history, room // 4, "user"), room)
        if text.size(memory.transcript) > room:
            end = min(_recent(steps, room // 4, "assistant"), _last_reply(steps))
            await self._summarise(steps, 1, end, room)
        if text.size(memory.transcript) > room and (count := len(steps) - 1):
            steps[1:] = [shortened(step, max(room // 2 // count, MIN_MESSAGE_BYTES)) for step in steps[1:]]

    async def _summarise(self, messages: list[Message], start: int, end: int, room: int) -> None:
        if end <= start or text.size(messages[start:end]) <= room // 4:  # a summary could be as long
            return
        self._ctx.progress("compacting the conversation")
        old = messages[:end]
        words = "\n\n".join(map(_line, old))
        if text.size(words) > self._bytes:  # results are most of it, and the least of what was said
            share = max(self._bytes // len(old), MIN_MESSAGE_BYTES)
            words = "\n\n".join(_line(shortened(m, share) if m["role"] == "tool" else m) for m in old)
        question = f"{text.cut(words, self._bytes)}\n\n{prompts.SUMMARISE}"
        summary = text.cut(await self._ask(question) or words, max(room // 5, MIN_MESSAGE_BYTES))
        messages[start:end] = [{"role": "user", "content": prompts.summary(summary)}]


def _recent(messages: list[Message], budget: int, role: str) -> int:
    """Where the longest ending begins that fits in `budget` and starts with a message of `role`."""
    start = end = len(messages)
    for index in reversed(boundaries(messages)):
        budget, end = budget - text.size(messages[index:end]), index
        if budget < 0:
            break
        if messages[index]["role"] == role:
            start = index
    return start


def _last_reply(messages: list[Message]) -> int:
    """The model has yet to see what follows it, so that is never summarised."""
    return max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)


def _line(message: Message) -> str:
    calls = (f"{c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls", ()))
    return f"{message['role']}: {' '.join(filter(None, [message.get('content'), *calls]))}"

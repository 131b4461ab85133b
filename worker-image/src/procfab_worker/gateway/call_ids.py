"""A conversation may have begun with another provider, whose ids for tool calls this one would refuse."""

import re
from collections import Counter

from procfab_worker import values
from procfab_worker.protocol import Message

MAX_CHARS = 64


def made_portable(messages: list[Message]) -> list[Message]:
    """Short, plain and unique. Some servers number the calls of each reply anew."""
    uses: Counter[str] = Counter()

    def latest(id: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", id)
        return plain if uses[id] <= 1 and len(plain) <= MAX_CHARS else values.digest([id, uses[id]])

    written = []
    for message in messages:
        if calls := message.get("tool_calls"):
            uses.update(call["id"] for call in calls)
            message = message | {"tool_calls": [call | {"id": latest(call["id"])} for call in calls]}
        elif message["role"] == "tool":
            message = message | {"tool_call_id": latest(message["tool_call_id"])}
        written.append(message)
    return written

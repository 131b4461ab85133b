"""Values as the model reads them."""

import json
from typing import Any

from procfab_worker import OutcomeUnknown, ProcfabError, ToolResult
from procfab_worker.runners.agent import answers


def of_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def of_tool_result(result: ToolResult) -> str:
    """Its text may be only a summary of its structured content."""
    words = result.text
    if result.structured not in (None, {}) and not _repeats(words, result.structured):
        words = f"{words}\n{of_value(result.structured)}".lstrip()
    return f"Error: {words}" if result.is_error else words


def _repeats(words: str, structured: Any) -> bool:
    """Some servers wrap a value that is no object in `result`, and give each item of a list a text of its own."""
    found = list(answers.embedded(words))
    if structured in found or words == of_value(structured):
        return True
    if not (isinstance(structured, dict) and structured.keys() == {"result"}):
        return False
    value = structured["result"]
    return value in (found, *found) or words == "\n".join(map(of_value, value if isinstance(value, list) else [value]))


def of_error(error: ProcfabError) -> str:
    if isinstance(error, OutcomeUnknown):
        return f"Outcome unknown: {error}. Check whether it took effect before you try it again."
    return f"Error: {error}"


def size(value: object) -> int:
    return len(of_value(value).encode())


def cut(text: str, limit: int) -> str:
    """About `limit` bytes of `text`. Both ends stay: a list says most at its start, and a log at its end."""
    data = text.encode()
    if len(data) <= limit:
        return text
    head = data[: limit * 2 // 3].decode(errors="ignore")
    tail = data[len(data) - limit // 3 :].decode(errors="ignore")
    return f"{head}\n[... {len(text) - len(head) - len(tail)} characters cut ...]\n{tail}"

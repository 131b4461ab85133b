"""What a server sent, made fit to keep: without its credential, and within the limits of a value."""

import math
from collections.abc import Callable

from procfab.model.fields import Json, Object
from procfab.model.values import MAX_VALUE_BYTES, BadValue, dump, encode

MAX_REPLY_BYTES = 4 * MAX_VALUE_BYTES  # servers send most results twice, as text and as structure
_ROOM = MAX_VALUE_BYTES - 2**16  # a result travels inside a report, inside an alarm
_MAX_BLOCKS = 1000


def cleaned(value: Json, mask: Callable[[str], str]) -> Json:
    """Masked, and with null for NaN and Infinity, which some servers write although JSON has neither."""
    if isinstance(value, dict):
        return {mask(key): cleaned(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [cleaned(item, mask) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return mask(value) if isinstance(value, str) else value


def fitted(result: Object) -> Object:
    """The result itself, or as much of its text as fits, with a last block that says so."""
    try:
        size = len(encode(result, "the result"))
    except BadValue as error:
        fault = str(error)
    else:
        if size <= _ROOM:
            return result
        fault = f"the result is {size:,} bytes of JSON; the limit is {_ROOM:,}"
    texts = [block["text"] for block in result["content"] if block["type"] == "text"][:_MAX_BLOCKS]
    if not texts and "structuredContent" in result:
        texts = [dump(result["structuredContent"])]
    kept, room = [], _ROOM - 32 * _MAX_BLOCKS
    for text in texts:
        if part := _start_of(text, room):
            kept.append(part)
            room -= _size(part)
        if part != text:
            break
    return _of_texts([*kept, f"[cut: {fault}. Only the text that fits is kept.]"], is_error=result["isError"])


def too_large() -> Object:
    note = f"[cut: the tool ran, but its reply is over {MAX_REPLY_BYTES:,} bytes, and none of it is kept.]"
    return _of_texts([note], is_error=True)


def refusal(message: str) -> Object:
    return _of_texts([message], is_error=True)


def _of_texts(texts: list[str], *, is_error: bool) -> Object:
    return {"content": [{"type": "text", "text": text} for text in texts], "isError": is_error}


def _start_of(text: str, room: int) -> str:
    while text and (size := _size(text)) > room:
        text = text[: max(0, int(len(text) * 0.99 * room / size))]
    return text


def _size(text: str) -> int:
    return len(dump(text).encode())

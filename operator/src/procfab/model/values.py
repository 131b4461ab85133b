"""JSON values and free text as the store keeps them, and their limits."""

import json
import re

MAX_VALUE_BYTES = 8 * 2**20  # an input, a result or a state; each is held whole in memory
MAX_DEPTH = 64  # far below the recursion limits of the parsers and validators that a value meets
MAX_CONTAINERS = 2_000_000  # in one body: three bytes of JSON can take sixty of memory
MAX_INLINE_BYTES = 32 * 2**10  # etcd stores every object whole at each write
MAX_MESSAGE_CHARS = 2000
MAX_LOG_TAIL_CHARS = 4096

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_NEITHER_OPENING_NOR_QUOTE = bytes(set(range(256)) - set(b'[{"'))


class BadValue(ValueError):
    """A value that is not JSON, or is past a limit."""


def dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(value: object, what: str) -> str:
    """The text to store for a value from outside."""
    if is_too_deep(value):
        raise BadValue(f"{what} is nested more than {MAX_DEPTH} levels deep")
    try:
        text = dump(value)
        size = len(text.encode())
    except ValueError as error:
        raise BadValue(f"{what} is not JSON: {error}") from None
    if size > MAX_VALUE_BYTES:
        raise BadValue(f"{what} is {size:,} bytes of JSON; the limit is {MAX_VALUE_BYTES:,}")
    return text


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return True


def check_breadth(data: bytes) -> None:
    """Counts the arrays and objects in JSON without building them."""
    if data.count(b"[") + data.count(b"{") <= MAX_CONTAINERS:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NEITHER_OPENING_NOR_QUOTE)
    count = in_string = 0
    for start in range(0, len(marks), 2**20):
        parts = marks[start : start + 2**20].split(b'"')
        count += sum(map(len, parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
    if count > MAX_CONTAINERS:
        raise BadValue(f"the body holds {count:,} arrays and objects; the limit is {MAX_CONTAINERS:,}")


def shallow(value: object) -> object:
    """For a field that a CRD leaves free. The store would take a deeper one, and then fail to read it back."""
    if is_too_deep(value):
        raise BadValue(f"it is nested more than {MAX_DEPTH} levels deep; flatten it")
    return value


def fits_in_object(text: str) -> bool:
    """Whether Kubernetes would keep this JSON as it is. It rounds integers beyond 64 bits."""
    if len(text) > MAX_INLINE_BYTES or len(text.encode()) > MAX_INLINE_BYTES:
        return False
    integers: list[str] = []
    json.loads(text, parse_int=integers.append)
    return all(-(2**63) <= int(digits) < 2**63 for digits in integers)


def printable(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """A worker's words, made safe for a database, a status and a terminal."""
    return _CONTROL.sub("\ufffd", text if len(text) <= limit else text[: limit - 1] + "…")


def tail(log: str) -> str:
    return printable(log.replace("\r\n", "\n")[-MAX_LOG_TAIL_CHARS:], MAX_LOG_TAIL_CHARS)

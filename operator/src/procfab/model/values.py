"""JSON values and free text as the store keeps them, and their limits."""

import json
import re
from dataclasses import dataclass

MAX_VALUE_BYTES = 8 * 2**20  # an input, a result or a state
MAX_DEPTH = 64  # far below the recursion limits of the parsers and validators that a value meets
MAX_CONTAINERS = 2_000_000  # in one body: three bytes of JSON can take sixty of memory
MAX_INLINE_BYTES = 32 * 2**10  # etcd stores every object whole at each write
MAX_MESSAGE_CHARS = 2000
MAX_LOG_TAIL_CHARS = 4096
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class BadValue(ValueError):
    """A value that is not JSON, or is past a limit."""


@dataclass(frozen=True)
class Checked:
    """A tenant's value as compact JSON, which nothing need parse again; or why it cannot be kept."""

    data: bytes = b""
    fault: str | None = None  # to follow the value's name in a sentence

    @classmethod
    def of(cls, data: bytes) -> "Checked":
        return too_large(len(data)) if len(data) > MAX_VALUE_BYTES else cls(data)


def too_large(size: int) -> Checked:
    return Checked(fault=f"is {size:,} bytes of JSON; the limit is {MAX_VALUE_BYTES:,}")


dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def check(value: object) -> Checked:
    if is_too_deep(value):
        return Checked(fault=TOO_DEEP)
    try:
        return Checked.of(dump(value).encode())
    except ValueError as error:
        return Checked(fault=f"is not JSON: {error}")


def encode(value: object, what: str) -> bytes:
    """The JSON to store for a value from outside."""
    checked = value if isinstance(value, Checked) else check(value)
    if checked.fault:
        raise BadValue(f"{what} {checked.fault}")
    return checked.data


def weight(data: bytes) -> int:
    """About the memory that this JSON takes once it is parsed."""
    return len(data) * (1 if data.isascii() else 2) + 64 * sum(map(data.count, b"[{,"))


def excerpt(data: bytes) -> str:
    """More of a value than any message shows."""
    return data[: 4 * MAX_MESSAGE_CHARS].decode(errors="ignore")


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return True


def shallow(value: object) -> object:
    """For a field that a CRD leaves free. The store would take a deeper one, and then fail to read it back."""
    if is_too_deep(value):
        raise BadValue(f"it is nested more than {MAX_DEPTH} levels deep; flatten it")
    return value


def fits_in_object(text: bytes) -> bool:
    """Whether Kubernetes would keep this JSON as it is. It rounds integers beyond 64 bits."""
    if len(text) > MAX_INLINE_BYTES:
        return False
    integers: list[str] = []
    json.loads(text, parse_int=integers.append)
    return all(-(2**63) <= int(digits) < 2**63 for digits in integers)


def printable(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """A worker's words, made safe for a database, a status and a terminal."""
    return _CONTROL.sub("\ufffd", text if len(text) <= limit else text[: limit - 1] + "…")


def tail(log: str) -> str:
    return printable(log.replace("\r\n", "\n")[-MAX_LOG_TAIL_CHARS:], MAX_LOG_TAIL_CHARS)

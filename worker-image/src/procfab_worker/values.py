"""JSON values: checking them before they leave the handler, and copying them on their way in."""

import hashlib
import json
import math
from typing import Any, NamedTuple

from procfab_worker.errors import Invalid


class Limits(NamedTuple):
    """For any one value: its size as compact UTF-8, and how deep its lists and dicts nest."""

    value_bytes: int = 8 * 1024 * 1024
    depth: int = 64


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def copy(value: object) -> Any:
    return json.loads(json.dumps(value))


def digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=12).hexdigest()


def checked(value: object, name: str, limits: Limits) -> Any:
    """Return `value` as JSON would bring it back, or raise `Invalid` with the path, from `name`, of what is wrong."""
    _Inspection(name, limits).visit(value)
    encoded = encode(value)
    if len(encoded) > limits.value_bytes:
        raise _too_large(value, name, len(encoded), limits.value_bytes)
    return json.loads(encoded)


class _Inspection:
    def __init__(self, name: str, limits: Limits) -> None:
        self._name = name
        self._limits = limits
        self._path: list[str | int] = []
        self._ancestors: set[int] = set()
        self._items = 0

    def visit(self, value: object) -> None:
        if isinstance(value, str):
            if not _is_unicode(value):
                raise self._fault("holds a lone surrogate, which is not valid Unicode")
        elif isinstance(value, float):
            if not math.isfinite(value):
                raise self._fault(f"is {value}, which JSON cannot hold; use None or a string")
        elif isinstance(value, int):
            if value.bit_length() > 14_000:  # Python converts at most 4,300 digits
                raise self._fault("is an integer with too many digits; use a string")
        elif isinstance(value, dict | list | tuple):
            self._visit_container(value)
        elif value is not None:
            kind = type(value).__name__
            remedy = "await it" if hasattr(value, "__await__") else "use a dict, list, str, number, bool or None"
            raise self._fault(f"has type {kind}, which is not JSON; {remedy}")

    def _visit_container(self, container: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> None:
        if id(container) in self._ancestors:
            raise self._fault("contains itself, which JSON cannot hold")
        if len(self._path) >= self._limits.depth:
            raise self._fault(f"is nested more than {self._limits.depth} levels deep; flatten it")
        # Each item takes a byte at least. Counting them stops a small value that shares lists from expanding for ever.
        self._items += len(container)
        if self._items > self._limits.value_bytes:
            raise Invalid(f"{self._name} is too large: the limit is {self._limits.value_bytes} bytes of JSON")
        self._ancestors.add(id(container))
        keyed = isinstance(container, dict)
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            if keyed and not (isinstance(key, str) and _is_unicode(key)):
                raise self._fault(f"has the key {key!r}; JSON keys are strings of valid Unicode")
            self._path.append(key)
            self.visit(item)
            self._path.pop()
        self._ancestors.remove(id(container))

    def _fault(self, problem: str) -> Invalid:
        return Invalid(f"{self._name}{''.join(map(_subscript, self._path))} {problem}")


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _subscript(key: str | int) -> str:
    return f"[{key}]" if isinstance(key, int) else f"[{json.dumps(key[:60], ensure_ascii=False)}]"


def _too_large(value: object, name: str, size: int, limit: int) -> Invalid:
    """Blame the innermost part that is too large by itself."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (item_size := len(encode(item))) > limit:
                return _too_large(item, name + _subscript(key), item_size, limit)
    remedy = "store it with ctx.put_file, and pass the reference"
    return Invalid(f"{name} is too large: {size} bytes of JSON, and the limit is {limit}; {remedy}")

"""Checks large JSON without building it, which would take up to sixty times its size and hold up the event loop.

Each check is a generator that yields after a millisecond or so of work, for `fairness.pacing` to run.
"""

import codecs
import json
import re
from collections.abc import Generator
from itertools import accumulate
from typing import TypeVar

import msgspec

from procfab.model.values import MAX_CONTAINERS, MAX_DEPTH, MAX_VALUE_BYTES, TOO_DEEP, BadValue, Checked, check, dump

T = TypeVar("T")
Steps = Generator[None, None, T]

SMALL = 64 * 2**10  # JSON up to this size is simply parsed
_SLICE = 64 * 2**10
_NESTING = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")  # as signed bytes
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_NOT_BRACKETS_OR_COMMAS = _NOT_BRACKETS.replace(b",", b"")
_SHAPE_OF_NUMBERS = bytes.maketrans(b"123456789E", b"000000000e")
_EXTREME_NUMBER = re.compile(rb"(?<![\d.])(?:[\d.]{200,}+(?:[eE][-+]?\d+)?|[\d.]++[eE]\+?\d{3,})")
_ESCAPES = re.compile(rb"\\\\|(?:\\u[0-9a-fA-F]{4})++")
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
_BRACE_OR_STRING = re.compile(rb'[{}]|("(?:[^"\\]++|\\.)*+")(:?)')


def parsed(data: bytes) -> Checked:
    """`checked`, at once, for JSON that is small."""
    try:
        return check(json.loads(data.decode()))
    except RecursionError:
        return Checked(fault=TOO_DEEP)


def checked(data: bytes) -> Steps[Checked]:
    """The value as the store keeps it. Raises `ValueError` if it is not JSON at all."""
    if len(data) <= SMALL:
        return parsed(data)
    try:
        data = msgspec.json.format(data, indent=-1)
    except RecursionError:
        return Checked(fault=TOO_DEEP)
    yield from require_utf8(data)
    if len(data) > MAX_VALUE_BYTES:
        data = yield from _unescaped(data)
    outline = yield from _outline(data)
    if (yield from _depth(outline)) > MAX_DEPTH:
        return Checked(fault=TOO_DEEP)
    return (yield from _unreadable_number(outline)) or Checked.of(data)


def respelt(data: bytes) -> Steps[bytes]:
    """A checked value with its strings and numbers spelt as `dump` does, which is how earlier releases stored it."""
    kept, start = bytearray(), 0
    for token in _STRING_OR_NUMBER.finditer(data):
        if not token[0].startswith(b'"') or b"\\" in token[0]:
            kept += data[start : token.start()] + dump(json.loads(token[0])).encode(errors="backslashreplace")
            start = token.end()
        yield
    return bytes(kept) + data[start:]


def repeats_a_key(data: bytes) -> Steps[bool]:
    """Whether an object in a checked value does. Parsers differ in which of the two they take."""
    open_objects: list[set[int]] = []
    for token in _BRACE_OR_STRING.finditer(data):
        if token[2]:
            if (key := hash(json.loads(token[1]))) in open_objects[-1]:
                return True
            open_objects[-1].add(key)
        elif token[0] == b"{":
            open_objects.append(set())
        elif token[0] == b"}":
            open_objects.pop()
        yield
    return False


def check_breadth(data: bytes | bytearray) -> Steps[None]:
    if (yield from _count(data, b"[{")) > MAX_CONTAINERS:
        count = yield from _count((yield from _outline(data)), b"[{")
        if count > MAX_CONTAINERS:
            raise BadValue(f"the body holds {count:,} arrays and objects; the limit is {MAX_CONTAINERS:,}")


def is_too_deep(data: bytes | bytearray) -> Steps[bool]:
    if len(data) <= SMALL and data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    return (yield from _depth((yield from _outline(data)))) > MAX_DEPTH


def has_more_items(array: bytes, most: int) -> Steps[bool]:
    if (yield from _count(array, b",")) < most:
        return False
    marks = (yield from _outline(array)).translate(_NESTING, _NOT_BRACKETS_OR_COMMAS)
    depth = commas = 0
    for start in range(0, len(marks), _SLICE):
        for step in memoryview(marks[start : start + _SLICE]).cast("b"):
            depth += step
            commas += depth == 1 and not step
        yield
    return commas >= most


def _count(data: bytes | bytearray, marks: bytes) -> Steps[int]:
    count = 0
    for start in range(0, len(data), 2**20):
        count += sum(data.count(mark, start, start + 2**20) for mark in marks)
        yield
    return count


def require_utf8(data: bytes | bytearray) -> Steps[None]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), _SLICE):
        decoder.decode(data[start : start + _SLICE])
        yield


def _outline(data: bytes | bytearray) -> Steps[bytes]:
    """All that lies outside strings."""
    kept, in_string, cut_escape = [], 0, b""
    for start in range(0, len(data), _SLICE):
        piece = (cut_escape + data[start : start + _SLICE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        cut_escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        kept.append(b"".join(parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
        yield
    return b"".join(kept)


def _depth(outline: bytes) -> Steps[int]:
    depth = deepest = 0
    for start in range(0, len(outline), _SLICE):
        steps = memoryview(outline[start : start + _SLICE].translate(_NESTING, _NOT_BRACKETS)).cast("b")
        depths = list(accumulate(steps, initial=depth))
        depth, deepest = depths[-1], max(deepest, max(depths))
        yield
    return deepest


def _unreadable_number(outline: bytes) -> Steps[Checked | None]:
    """JSON's grammar allows 1e999, and integers that are too long for Python to read."""
    shape = outline.translate(_SHAPE_OF_NUMBERS, b"+")
    yield
    start = 0
    while start < len(outline) and (start or b"e000" in shape or b"0" * 100 in shape.replace(b".", b"")):
        end = outline.find(b",", start + _SLICE) + 1 or len(outline)
        for number in _EXTREME_NUMBER.findall(outline, start, end):
            if (value := check(json.loads(number))).fault:
                return value
        start = end
        yield
    return None


def _unescaped(data: bytes) -> Steps[bytes]:
    """The limit is on UTF-8, which takes as little as a third of the room of `\\u` escapes."""
    kept, start = bytearray(), 0
    for escapes in _ESCAPES.finditer(data):
        kept += data[start : escapes.start()] + dump(json.loads(b'"%b"' % escapes[0]))[1:-1].encode()
        start = escapes.end()
        if len(kept) > MAX_VALUE_BYTES:
            break
        yield
    return bytes(kept) + data[start:] if start else data

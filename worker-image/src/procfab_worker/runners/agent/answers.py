"""Finding the answer in a model's words. The kernel, not this, decides whether it meets the schema."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from procfab_worker.runners.agent import schemas

MAX_FALSE_STARTS = 200  # each costs a pass over the text

_KINDS: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "number": (int, float),
    "integer": (int, float),
    "null": type(None),
}
_OPENING = re.compile(r"[{\[]")
_DECODER = json.JSONDecoder(strict=False)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[}\]])')


class NoAnswer(Exception):
    """The words hold no value of the kind that the schema asks for."""


def read(words: str, schema: dict[str, Any]) -> Any:
    kinds = _kinds(shapes := schemas.alternatives(schema, schema))
    body = fenced[1] if (fenced := re.fullmatch(r"```\w*\s(.*)```", words, re.DOTALL)) else words
    for spelling in (body,) if "string" in kinds else (body, _as_literal(body)):
        with contextlib.suppress(ValueError, RecursionError):
            if _is_one_of(value := _DECODER.decode(spelling), kinds):
                return _checked(value)
    if "string" in kinds and len(shapes) == 1:
        return words
    for mended in (words, _STRING_OR_TRAILING_COMMA.sub(r"\1", words)):
        if found := [value for value in embedded(mended) if _is_one_of(value, kinds)]:
            return _checked(max(reversed(found), key=lambda value: max(_likeness(value, s, schema) for s in shapes)))
    if kinds and "string" not in kinds:
        raise NoAnswer
    return words


def _as_literal(words: str) -> str:
    """A value that was written as a sentence, such as `True.`"""
    bare = words.strip().rstrip(".")
    return bare.lower() if bare.lower() in ("true", "false", "null") else bare


def _kinds(shapes: list[dict[str, Any]]) -> list[str]:
    """None at all, if a value of any kind may do."""
    each = [schemas.types(s) or (["object"] if s.get("properties") or "required" in s else []) for s in shapes]
    return [kind for kinds in each for kind in kinds] if all(each) else []


def _is_one_of(value: Any, kinds: list[str]) -> bool:
    return not kinds or any(isinstance(value, _KINDS[kind]) for kind in kinds)


def _likeness(value: Any, shape: dict[str, Any], schema: dict[str, Any]) -> int:
    if isinstance(value, dict):
        return sum(name in value for name in (*shape.get("required", ()), *shape.get("properties", ())))
    kinds = _kinds(schemas.alternatives(shape.get("items"), schema))  # a citation such as [1] is an array too
    return sum(1 if _is_one_of(item, kinds) else -1 for item in value) if _is_one_of(value, _kinds([shape])) else -1


def embedded(words: str) -> Iterator[Any]:
    """The outermost objects and arrays. What lies inside a broken one is not taken for the answer."""
    position = 0
    for _ in range(MAX_FALSE_STARTS):
        if not (opening := _OPENING.search(words, position)):
            return
        try:
            value, position = _DECODER.raw_decode(words, opening.start())
            yield value
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return


def _checked(value: Any) -> Any:
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:  # NaN, or half of a surrogate pair
        raise NoAnswer from None
    return value

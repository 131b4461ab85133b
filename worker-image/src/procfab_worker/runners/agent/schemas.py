"""JSON Schemas as providers take them. They guide the model; the tool or the kernel checks against the original."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Message = dict[str, Any]

MAX_ALTERNATIVES = 200

_SUBSCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames", "if", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "not", "oneOf", "anyOf", "allOf"),
)
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NOT_AT_THE_TOP = frozenset({"oneOf", "anyOf", "allOf", "not", "enum", "const", "$ref"})
_STAYS_AT_THE_TOP = ("$schema", "$id", "$defs", "definitions")
_PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_UNPORTABLE_PATTERN = re.compile(r"\(\?[=!<]|\\[pP]\{|\\u\{")


def is_plain(schema: Message) -> bool:
    """Whether it can be a tool's parameters as it is."""
    properties = schema.get("properties", {})
    has_plain_names = isinstance(properties, dict) and all(map(_PROPERTY_NAME.fullmatch, properties))
    return schema.get("type") == "object" and has_plain_names and not _NOT_AT_THE_TOP & schema.keys()


def wrapped(schema: Message) -> Message:
    """An object with the one property `input`, in which each reference still leads where it did."""

    def rebase(part: Message) -> Message:
        if re.match(r"#(/(?!(\$|%24)defs/|definitions/)|$)", str(part.get("$ref"))):
            return part | {"$ref": f"#/properties/input{part['$ref'][1:]}"}
        return part

    inner = _each_part(schema, rebase)
    shared = {key: inner.pop(key) for key in _STAYS_AT_THE_TOP if key in inner}
    return {"type": "object", "properties": {"input": inner}, "required": ["input"], **shared}


def portable(schema: Message) -> Message:
    """Without what makes some provider refuse the whole call."""

    def mend(part: Message) -> Message:
        if "$ref" in part and _target(schema, part["$ref"]) is None:
            del part["$ref"]
        if isinstance(part.get("pattern"), str) and _UNPORTABLE_PATTERN.search(part["pattern"]):
            del part["pattern"]
        if "array" in types(part):
            part.setdefault("items", {})
        if isinstance(part.get("properties"), dict):  # Ollama takes no `true` or `false` for a schema
            allowed = ((name, each) for name, each in part["properties"].items() if each is not False)
            part["properties"] = {name: {} if each is True else each for name, each in allowed}
        return part

    return dict(_each_part(schema, mend))


def types(schema: Message) -> list[str]:
    named = schema.get("type") or []
    return named if isinstance(named, list) else [named]


def alternatives(schema: Any, root: Message) -> list[Message]:
    """The shapes that a value may have, each with its references and `allOf` merged into it."""
    steps = iter(range(MAX_ALTERNATIVES))  # references may form a cycle

    def expand(merged: Message, parts: list[Any]) -> Iterator[Message]:
        while parts and next(steps, None) is not None:
            part, *parts = parts
            if not isinstance(part, dict):
                continue
            merged = part | merged | {"properties": part.get("properties", {}) | merged.get("properties", {})}
            parts = [_target(root, part.get("$ref")), *part.get("allOf", ()), *parts]
            if branches := part.get("anyOf") or part.get("oneOf"):
                for branch in branches:
                    yield from expand(merged, [branch, *parts])
                return
        yield merged

    return list(expand({}, [schema]))


def _target(root: Message, reference: Any) -> Any:
    """What a JSON Pointer within the schema leads to, if anything."""
    if not (isinstance(reference, str) and re.match("#(/|$)", reference)):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        members = {str(n): member for n, member in enumerate(found)} if isinstance(found, list) else found
        found = members.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return found


def _each_part(schema: Any, change: Callable[[Message], Message]) -> Any:
    """A copy with `change` applied to it and to each subschema, and not to data such as a `default`."""
    if isinstance(schema, list):
        return [_each_part(part, change) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = schema | {key: _each_part(schema[key], change) for key in _SUBSCHEMAS if key in schema}
    for key in _NAMED_SUBSCHEMAS:
        if isinstance(schema.get(key), dict):
            copy[key] = {name: _each_part(part, change) for name, part in schema[key].items()}
    return change(copy)

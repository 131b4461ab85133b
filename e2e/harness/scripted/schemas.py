"""Reads the JSON Schemas in a request. It shares nothing with the product's code, which it is there to check."""

from collections.abc import Iterator
from urllib.parse import unquote

Path = tuple[str | int, ...]

_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_OTHERS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def walk(schema: object, path: Path = ()) -> Iterator[tuple[Path, dict]]:
    """The schema and each one within it, except `true` and `false`."""
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from walk(each, (*path, index))
    elif isinstance(schema, dict):
        yield path, schema
        for keyword in _MAPS:
            for name, each in (schema.get(keyword) or {}).items():
                yield from walk(each, (*path, keyword, name))
        for keyword in _OTHERS:
            yield from walk(schema.get(keyword), (*path, keyword))


def dangling(schema: object) -> Iterator[tuple[Path, str]]:
    """Each `$ref` that leads to nothing in the schema, and where it is."""
    nodes = list(walk(schema))
    targets = {"#" + "".join(f"/{_escaped(step)}" for step in path) for path, _ in nodes}
    targets |= {f"#{node['$anchor']}" for _, node in nodes if "$anchor" in node}
    return ((path, node["$ref"]) for path, node in nodes if "$ref" in node and unquote(node["$ref"]) not in targets)


def _escaped(step: str | int) -> str:
    return str(step).replace("~", "~0").replace("/", "~1")


def dotted(path: Path) -> str:
    return ".".join(map(str, path))

"""Respells a schema's patterns where JavaScript or Python, whose libraries generate them, differ from the validator."""

import json
import re
from typing import Any

_DATA = ("const", "enum", "default", "examples")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_TOKEN = re.compile(
    r"""
      (?P<surrogates> \\u[dD][89abAB][0-9a-fA-F]{2} \\u[dD][c-fC-F][0-9a-fA-F]{2} )
    | \\ (?P<literal> [<>] | [^\x00-\x7f] )
    | (?P<end> \\Z )
    | \(\?P= (?P<group> \w+ ) \)
    | (?P<anything> \[\^\] (?= [*+?{$)] | $ ) )
    | (?P<no_range> \\[dDsSwW] - (?! [-\]] ) | (?<! [-\[] ) - (?= \\[dDsSwW] [^\[\]]{0,99} \] ) )
    | (?P<open_count> \{ (?= ,[0-9]+\} ) )
    | \\[pPxuUbkg]\{ | \\.
    | (?P<brace> \{ (?! [0-9, ]+\} ) )
    """,
    re.VERBOSE | re.DOTALL,
)


def respelled(schema: Any) -> Any:
    if isinstance(schema, list):
        return [respelled(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {keyword: _keyword(keyword, value) for keyword, value in schema.items()}


def _keyword(keyword: str, value: Any) -> Any:
    if keyword == "pattern" and isinstance(value, str):
        return _pattern(value)
    if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
        name = _pattern if keyword == "patternProperties" else str
        return {name(key): respelled(each) for key, each in value.items()}
    return value if keyword in _DATA else respelled(value)


def _pattern(pattern: str) -> str:
    return _TOKEN.sub(_spelling, pattern)


def _spelling(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "surrogates":  # the two halves of one character
            return str(json.loads(f'"{token[0]}"'))
        case "literal":  # zod escapes every character that is no ASCII letter or digit
            return token["literal"]
        case "end":
            return r"\z"
        case "group":
            return _by_number(token)
        case "anything":
            return r"[\s\S]"
        case "no_range":  # as in [\w-.]
            return token[0].replace("-", r"\-")
        case "open_count":
            return "{0"
        case "brace":
            return r"\{"
        case _:  # matched only so that no part of it is taken for one of the others
            return token[0]


def _by_number(reference: re.Match[str]) -> str:
    """Only Python writes (?P=name), so its parser knows the group's number."""
    try:
        return rf"(?:\{re.compile(reference.string).groupindex[reference['group']]})"
    except (re.error, KeyError, OverflowError, RecursionError):
        return reference[0]

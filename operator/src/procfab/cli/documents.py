"""Reading users' JSON and YAML, in whatever encoding their editor saved it, with the line of each value."""

import codecs
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import yaml

Place = tuple[str | int, ...]
Scalar = Callable[[str], Any]  # gives the value of text that is not quoted

MAX_FILE_BYTES = 32 * 2**20
_MAX_DEPTH = 128
_MAX_VALUES = 2_000_000  # aliases can multiply a short file without end
_UNTAGGED = "?"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_HINTS = {
    r"^```": "remove the Markdown fence",
    r"\xa0": "replace the no-break space on this line or the one before with a plain space",
    r"[\u201c\u201d]": "replace the curly quotes with straight ones",
    r"\{\{": "if this is a template, render it first",
    r"^\s*(//|/\*)": "remove the comment",
    r"^ *\t\s*[^\s\"{}\[\]]": "indent with spaces, not tabs",
}
_NULL = ("", "~", "null", "Null", "NULL")
_FLOAT = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"


class _Loader(yaml.CBaseLoader):
    """Leaves it open what unquoted text is, for the two dialects of YAML differ in that."""


_Loader.add_implicit_resolver(_UNTAGGED, re.compile(""), None)


class Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    surprises: dict[Place, str] = field(default_factory=dict)  # what is valid, and surely not what was meant

    def line_of(self, place: Place) -> int:
        """Of the value, or else of the nearest one around it."""
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), 1)


def decode(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(1, f"it has more than {MAX_FILE_BYTES:,} bytes, which is the limit")
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise Unreadable(data.count(b"\n", 0, error.start) + 1, "this is not UTF-8; save it as UTF-8") from None
    if "\0" in text[:2]:
        raise Unreadable(1, "this is not UTF-8; save it as UTF-8")
    return text.removeprefix("\ufeff")


def modern(text: str) -> Any:
    """YAML 1.2, in which `no`, `12:30` and a date are strings."""
    if text in _NULL:
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?0[0-9]+", text):
        raise ValueError(f"{text} could be text, or a decimal or octal number; put it in quotes, or drop the zero")
    if re.fullmatch(r"[-+]?[0-9]+|0x[0-9a-fA-F]+|0o[0-7]+", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?\.(inf|nan)", text, re.IGNORECASE):
        raise ValueError(f"JSON has no {text}; put it in quotes")
    return float(text) if re.fullmatch(_FLOAT, text) else text


def like_kubectl(text: str) -> Any:
    """YAML 1.1 as Go reads it, in which `n` and `off` are false and `010` is eight."""
    if text in (text.lower(), text.upper(), text.capitalize()) and text.lower() in ("y", "yes", "on", "n", "no", "off"):
        return text.lower() in ("y", "yes", "on")
    if re.fullmatch(r"[-+]?[0-9][0-9_]*", text):
        digits = text.replace("_", "")
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 10)
    return modern(text)


def read_json(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Unreadable(text.count("\n", 0, max(text.rfind(f'"{key}"'), 0)) + 1, _repeated(key))
            found[key] = value
        return found

    def refuse(word: str) -> None:
        raise Unreadable(text.count("\n", 0, text.find(word)) + 1, f"JSON has no {word}; write null, or a string")

    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_constant=refuse)
    except json.JSONDecodeError as error:
        has_comma = re.search(r",\s*[]}]$", text[: error.pos + 1])
        hint = "; remove the comma before the bracket" if has_comma else _hint(text, error.lineno)
        raise Unreadable(error.lineno, f"this is not JSON: {error.msg} (column {error.colno}){hint}") from None
    except (ValueError, RecursionError):
        raise Unreadable(1, "it is nested too deeply, or holds a number with thousands of digits") from None


def read_yaml(text: str, scalar: Scalar) -> list[Document]:
    """The documents that are not empty."""
    try:
        _check_depth(text)
        documents = [_Builder(scalar).document(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        number = _line(error.problem_mark)
        raise Unreadable(number, f"this is not YAML: {error.problem}{_hint(text, number)}") from None
    except yaml.reader.ReaderError as error:
        number = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(number, f"this is not YAML: {error.reason}") from None
    return [document for document in documents if document.value is not None]


def first_omission(text: str) -> tuple[int, str] | None:
    """The line and the words of the first comment or unused anchor in valid YAML, which no value holds."""
    tokens = list(yaml.scan(text, _Loader))
    used = {token.value for token in tokens if isinstance(token, yaml.AliasToken)}
    end = 0
    for token in tokens:
        start = text.find("#", end, token.start_mark.index)
        if start < 0 and isinstance(token, yaml.AnchorToken) and token.value not in used:
            start = token.start_mark.index
        if start >= 0:
            return text.count("\n", 0, start) + 1, text[start:].splitlines()[0]
        end = max(end, token.end_mark.index)
    return None


def _check_depth(text: str) -> None:
    """The composer recurses in C, where too much of that is a crash."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise Unreadable(_line(event.start_mark), f"it is nested more than {_MAX_DEPTH} levels deep")


def _hint(text: str, number: int) -> str:
    """A parser may stumble only on the line after the one at fault."""
    near = "\n".join(text.split("\n")[max(number - 2, 0) : number])
    return next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, near, re.MULTILINE)), "")


def _line(mark: Any) -> int:
    return int(mark.line) + 1 if mark else 1


def _repeated(key: str) -> str:
    return f'the key "{key}" is given twice; remove one'


class _Builder:
    def __init__(self, scalar: Scalar) -> None:
        self._scalar = scalar
        self._lines: dict[Place, int] = {}
        self._surprises: dict[Place, str] = {}
        self._left = _MAX_VALUES

    def document(self, node: yaml.Node) -> Document:
        return Document(self._value(node, (), 0), self._lines, self._surprises)

    def _value(self, node: yaml.Node, place: Place, depth: int) -> Any:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._left -= 1
        if depth > _MAX_DEPTH or self._left < 0:
            raise Unreadable(line, f"its aliases make it deeper than {_MAX_DEPTH}, or more than {_MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, n), depth + 1) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, depth)
        return self._leaf(node)

    def _mapping(self, node: yaml.MappingNode, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise Unreadable(line, "a key must be text; if this is a template, render it first")
            if key_node.value == "<<" and not key_node.style:
                for base in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(inherited := self._value(base, place, depth + 1), dict):
                        raise Unreadable(line, "<< takes a mapping, or a list of them")
                    merged = inherited | merged
                continue
            key = self._key(key_node, place)
            if key in own:
                raise Unreadable(line, _repeated(key))
            self._lines[*place, key] = line
            own[key] = self._value(value_node, (*place, key), depth + 1)
        return merged | own

    def _key(self, node: yaml.ScalarNode, place: Place) -> str:
        value = self._leaf(node) if self._scalar is like_kubectl else None
        if isinstance(value, bool) and node.value.lower() != json.dumps(value):
            message = f"Kubernetes reads the key {node.value} as {json.dumps(value)}; put it in quotes"
            self._surprises[*place, node.value] = message
        return str(node.value)

    def _leaf(self, node: yaml.Node) -> Any:
        line, tag = node.start_mark.line + 1, node.tag.removeprefix("tag:yaml.org,2002:")
        if tag not in ("str", "int", "float", "bool", "null", "timestamp", _UNTAGGED):
            raise Unreadable(line, f"JSON has nothing for the tag {node.tag}; if it is text, put it in quotes")
        if tag == "str":
            return node.value
        try:
            return self._scalar(node.value)
        except ValueError as error:
            raise Unreadable(line, str(error)) from None

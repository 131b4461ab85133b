"""A server's list of tools. Each entry is read alone, so an odd one is mended or left out and hides no other."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from procfab.gateway.tools import schemas
from procfab.model.fields import Json, Object
from procfab.model.status import ToolProblem
from procfab.model.values import MAX_DEPTH, dump, is_too_deep, printable

MAX_NAME_CHARS = 300  # as in a worker's call
MAX_INSTRUCTIONS_CHARS = 8000
_MAX_DESCRIPTION_CHARS = 2**16
_MAX_SCHEMA_BYTES = 2**20
_LEVELS_AROUND = 10  # a schema travels inside a journal entry, and inside a call to a model
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_ANNOTATIONS = {"title": str} | dict.fromkeys(_HINTS, bool)


class _Unfit(Exception):
    """Why a tool cannot be offered."""


@dataclass
class ToolList:
    instructions: str = ""
    tools: dict[str, Object] = field(default_factory=dict)  # by name, as MCP describes them
    problems: list[ToolProblem] = field(default_factory=list)
    entries: int = 0
    size: int = 0  # of the tools, in characters of JSON

    def read(self, entries: list[Json]) -> list[Object]:
        """Adds a page, and returns its tools."""
        page = {}
        for entry in entries:
            self.entries += 1
            name = entry.get("name") if isinstance(entry, dict) else None
            label = name if isinstance(name, str) and name else f"(entry {self.entries})"
            try:
                tool, changes = _mended(entry)
            except _Unfit as fault:
                self._note(label, str(fault), left_out=True)
                continue
            if label in self.tools:
                changes.append("it is listed more than once, and the last entry counts")
            if changes:
                self._note(label, "; ".join(changes), left_out=False)
            self.tools[label] = page[label] = tool
            self.size += len(dump(tool))
        return list(page.values())

    def leave_out(self, name: str, why: str) -> None:
        del self.tools[name]
        self._note(name, why, left_out=True)

    def _note(self, name: str, message: str, *, left_out: bool) -> None:
        name, message = printable(name, MAX_NAME_CHARS), printable(message, 300)
        self.problems.append(ToolProblem(name=name, action="LeftOut" if left_out else "Mended", message=message))


def instructions(text: str) -> str:
    return _cut(text.strip(), MAX_INSTRUCTIONS_CHARS)


def _mended(entry: Json) -> tuple[Object, list[str]]:
    """The tool, and what was changed. A member that is null counts as absent."""
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str) or not name:
        raise _Unfit("it has no name")
    if len(name) > MAX_NAME_CHARS or printable(name) != name:
        raise _Unfit(f"its name has control characters, or more than {MAX_NAME_CHARS} characters")
    schema, changes = _input_schema(entry.get("inputSchema"))
    tool: Object = {"name": name, "inputSchema": schema}
    ignored = []
    for key in ("title", "description"):
        if isinstance(text := entry.get(key), str):
            tool[key] = _cut(text, _MAX_DESCRIPTION_CHARS)
            if tool[key] != text:
                changes.append(f"its {key} is cut at {_MAX_DESCRIPTION_CHARS:,} characters")
        elif text is not None:
            ignored.append(key)
    if isinstance(given := entry.get("annotations"), dict):
        known = {key: given[key] for key in _ANNOTATIONS if given.get(key) is not None}
        tool["annotations"] = {key: value for key, value in known.items() if isinstance(value, _ANNOTATIONS[key])}
        ignored += [f"annotations.{key}" for key in known if key not in tool["annotations"]]
    ignored += [key for key in ("annotations", "outputSchema") if not isinstance(entry.get(key), dict | None)]
    if ignored:
        changes.append(f"ignored, being of the wrong type: {', '.join(ignored)}")
    return tool, changes


def _input_schema(schema: Json) -> tuple[Object, list[str]]:
    changes = []
    if isinstance(schema, str):
        with suppress(ValueError, RecursionError):
            schema = json.loads(schema, parse_constant=lambda _: None)
            changes.append("its inputSchema is JSON inside a string")
    if schema is True or schema in (None, "", [], {}):
        return {"type": "object", "properties": {}}, ["its inputSchema is missing or empty, so any arguments are taken"]
    if not isinstance(schema, dict):
        raise _Unfit("its inputSchema is not a JSON Schema")
    _check_size(schema)
    if (given := schema.get("type")) != "object":
        if given is not None and "object" not in str(given).lower():
            raise _Unfit(f"its inputSchema has type {dump(given)}, but arguments are always an object")
        schema = schema | {"type": "object"}
        changes.append('its inputSchema lacks type "object"')
    if removed := schemas.mend(schema):
        changes.append(f"removed from its inputSchema, being invalid: {', '.join(removed)}")
    return schema, changes


def _check_size(schema: Json) -> None:
    for _ in range(_LEVELS_AROUND):
        schema = [schema]
    if is_too_deep(schema):
        raise _Unfit(f"its inputSchema is nested more than {MAX_DEPTH - _LEVELS_AROUND} levels deep")
    try:
        size = len(dump(schema).encode())
    except ValueError:
        raise _Unfit("its inputSchema is not JSON") from None
    if size > _MAX_SCHEMA_BYTES:
        raise _Unfit(f"its inputSchema is over {_MAX_SCHEMA_BYTES:,} bytes")


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"

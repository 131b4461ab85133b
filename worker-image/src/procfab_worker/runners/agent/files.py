"""The files that a conversation has met, and the references that a model writes to them."""

import base64
import re
from typing import Any

from procfab_worker import Context, Invalid, ProcfabError, ToolResult, is_reference
from procfab_worker.runners.agent import text

Message = dict[str, Any]

MAX_FILES = 200  # of one conversation; the oldest are forgotten
ID = re.compile(r"file-[0-9a-f]{32}")


class Files:
    """`known` has each one's `reference` and `request` by id, and whether it is `made`, `attached` or `refused`."""

    def __init__(self, ctx: Context, known: dict[str, Message]) -> None:
        self.known = known
        self._ctx = ctx

    def add(self, reference: Message, **facts: bool) -> None:
        """Whoever passed a reference on could have written anything beside its id."""
        kept = {key: reference[key] for key in ("$file", "name", "size", "sha256") if key in reference}
        kept = {key: value for key, value in kept.items() if text.size(value) <= 255}
        earlier = self.known.pop(kept["$file"], {})
        self.known[kept["$file"]] = earlier | {"reference": kept, "request": self._ctx.request} | facts
        for id in list(self.known)[:-MAX_FILES]:
            del self.known[id]

    def shown(self, value: Any) -> str:
        """A value that the agent is given, with where the shell has its files."""
        found = {each["$file"]: each for each in _references(value)}
        references = list(found.values())[:MAX_FILES]
        for reference in references:
            self.add(reference)
        places = [f"\n[File] {path_of(each)}" for each in references if self._ctx.shell]
        return text.of_value(value) + "".join(places)

    async def shown_result(self, result: ToolResult) -> str:
        """Its images and other bytes become files, so that the conversation holds only their references."""
        lines = [text.of_tool_result(result)]
        for part in result.get("content") or ():
            inner = part.get("resource") or part
            data, type = inner.get("data") or inner.get("blob"), str(inner.get("mimeType"))
            if isinstance(data, str) and (self._ctx.shell or type.startswith(("image/", "application/pdf"))):
                suffix = found[1] if (found := re.fullmatch(r"\w+/([a-z0-9]{1,10})", type)) else "bin"
                try:
                    lines.append(self.shown(await self._ctx.put_file(base64.b64decode(data), f"result.{suffix}")))
                except (ProcfabError, ValueError) as error:
                    lines.append(f"[The {type} cannot be shown: {error}]")
        return "\n".join(lines)

    def for_shell(self, arguments: str) -> dict[str, Message]:
        """By path: those given to this request, and earlier ones that a call names."""
        return {
            path_of(entry["reference"]): entry["reference"]
            for id, entry in self.known.items()
            if id in arguments or (entry["request"] == self._ctx.request and not entry.get("made"))
        }

    @property
    def attached(self) -> list[Message]:
        """In this request, the latest under each name."""
        own = (e["reference"] for e in self.known.values() if e.get("attached") and e["request"] == self._ctx.request)
        return list({reference["name"]: reference for reference in own}.values())

    def mended(self, value: Any) -> Any:
        """With the true reference wherever a model has named a file, by its id or by its name."""
        if isinstance(value, list):
            return [self.mended(item) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("$file"), str) and (self.known or self._ctx.shell):
            references = [entry["reference"] for entry in reversed(self.known.values())]
            by_id = [each for each in references if each["$file"] == value["$file"]]
            names = (value["$file"].rpartition("/")[2], value.get("name", ""))
            if found := by_id or [each for each in references if each.get("name") in names]:
                return value | found[0]
            if self._ctx.shell and not (is_reference(value) and len(self.known) == MAX_FILES):
                raise Invalid(f'there is no file "{value["$file"][:300]}"; attach it first, with attach_file')
        return {key: self.mended(item) for key, item in value.items()}


def path_of(reference: Message) -> str:
    name = re.sub(r"[^\w.-]", "_", str(reference.get("name", "")), flags=re.ASCII)[-200:].lstrip(".") or "file"
    return f".files/{reference['$file']}/{name}"


def _references(value: Any) -> list[Message]:
    if is_reference(value):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [reference for part in parts for reference in _references(part)]

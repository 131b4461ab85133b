"""A tool's result, made valid MCP. Each part is read alone, and one that is not MCP becomes text."""

from contextlib import suppress

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from procfab.model.fields import Json, Object
from procfab.model.values import dump

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_FLAG = TypeAdapter(bool)
_MEMBERS = ("content", "structuredContent", "isError", "resultType", "_meta")
_DISPENSABLE = ("annotations", "_meta", "icons", "size", "title", "description")


def mended(sent: Object) -> Object:
    parts, structured = sent.get("content"), sent.get("structuredContent")
    others = {key: value for key, value in sent.items() if key not in _MEMBERS}
    if parts is None:
        parts = [dump(others)] if others and structured is None else []
    blocks = [_block(part) for part in (parts if isinstance(parts, list) else [parts]) if part is not None]
    result: Object = {"content": blocks, "isError": _is_error(sent.get("isError", others.get("error")))}
    if structured is not None:
        result["structuredContent"] = structured
    return result | ({"_meta": sent["_meta"]} if isinstance(sent.get("_meta"), dict) else {})


def _is_error(flag: Json) -> bool:
    with suppress(ValidationError):
        return _FLAG.validate_python(flag)
    return bool(flag)


def _block(part: Json) -> Object:
    if isinstance(part, dict):
        for attempt in (part, {key: value for key, value in part.items() if key not in _DISPENSABLE}):
            with suppress(ValidationError):
                return _BLOCK.validate_python(attempt).model_dump(mode="json", by_alias=True, exclude_none=True)
        if part.get("type") in ("image", "audio"):
            part = f"[left out: an {part['type']} without valid data and mimeType]"
        elif part.get("type") == "text" and "text" in part:
            part = "" if part["text"] is None else part["text"]
    return {"type": "text", "text": part if isinstance(part, str) else dump(part)}

"""Showing images and PDFs to the model. A conversation holds only references, and each call is given the bytes."""

import base64
import re

from procfab_worker import Context, Denied, Invalid
from procfab_worker.runners.agent.files import ID, Files, Message

MAX_FILE_BYTES = 3_500_000  # as base64, within the 5 MB that Anthropic takes for an image
MAX_CALL_BYTES = 4 * 2**20  # as base64 and beside the longest conversation, within the limit of a value
MAX_IN_A_CALL = 20
WEIGHT = 6000  # the bytes of text that take as much of the window as one image

PDF = "application/pdf"
_NAMES = re.compile(r"\.(png|jpe?g|gif|webp|pdf)\Z", re.IGNORECASE)
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"%PDF-",
}


def is_media(name: object) -> bool:
    return isinstance(name, str) and bool(_NAMES.search(name))


class Media:
    def __init__(self, ctx: Context, files: Files) -> None:
        self._ctx = ctx
        self._files = files
        self._sent: dict[str, str] = {}  # the type of each in the last call, by id

    def weight(self, messages: list[Message]) -> int:
        return WEIGHT * min(len(self._mentions(messages)), MAX_IN_A_CALL)

    async def added_to(self, messages: list[Message]) -> list[Message]:
        """Each follows its first mention, in a user's message: chat completions take none in a tool's result."""
        self._sent, room = {}, MAX_CALL_BYTES
        parts: dict[int, list[Message]] = {}
        for id, index in reversed(self._mentions(messages).items()):  # the newest have the first claim
            name = self._files.known[id]["reference"]["name"]
            try:
                self._sent[id], data = await self._read(id, room)
                room -= len(data)
                shown = [_text(f"[{name}, {id}]"), _part(name, self._sent[id], data)]
            except (Denied, Invalid) as error:
                shown = [_text(f"[{name} is not shown: {error}]")]
            parts[index] = shown + parts.get(index, [])
        return _merged(messages, parts)

    def withdraw(self) -> bool:
        """After a refusal: the PDFs, which fewer models take, or else the images. Returns whether any were sent."""
        for id in [id for id, type in self._sent.items() if type == PDF] or self._sent:
            self._files.known[id]["refused"] = True
        return bool(self._sent)

    def _mentions(self, messages: list[Message]) -> dict[str, int]:
        known = {id for id, entry in self._files.known.items() if is_media(entry["reference"].get("name"))}
        found: dict[str, int] = {}
        for index, message in enumerate(messages if known else ()):
            if message["role"] in ("user", "tool"):
                found |= {id: index for id in ID.findall(message["content"]) if id in known and id not in found}
        return found

    async def _read(self, id: str, room: int) -> tuple[str, bytes]:
        entry, too_large = self._files.known[id], f"it is larger than {MAX_FILE_BYTES:,} bytes"
        size = claimed if isinstance(claimed := entry["reference"].get("size"), int) else 0
        if entry.get("refused"):
            raise Invalid("the model's provider refused it")
        if size > MAX_FILE_BYTES:
            raise Invalid(too_large)
        if size <= room and len(self._sent) < MAX_IN_A_CALL:
            path = await self._ctx.get_file(entry["reference"])
            if (size := path.stat().st_size) > MAX_FILE_BYTES:
                raise Invalid(too_large)
            if size <= room:
                data = path.read_bytes()
                if type := next((type for type, start in _SIGNATURES.items() if re.match(start, data)), None):
                    return type, data
                raise Invalid("it is no PNG, JPEG, GIF, WebP or PDF")
        raise Invalid("newer images and PDFs take all the room")


def _text(words: str) -> Message:
    return {"type": "text", "text": words}


def _part(name: str, type: str, data: bytes) -> Message:
    url = f"data:{type};base64,{base64.b64encode(data).decode()}"
    if type == PDF:
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _merged(messages: list[Message], parts: dict[int, list[Message]]) -> list[Message]:
    merged, waiting = [], []
    for index, message in enumerate(messages):
        waiting += parts.get(index, [])
        following = messages[index + 1]["role"] if index + 1 < len(messages) else None
        if waiting and message["role"] == "user":
            merged.append({"role": "user", "content": _content([_text(message["content"]), *waiting])})
            waiting = []
        elif waiting and following not in ("tool", "user"):
            merged += [message, {"role": "user", "content": _content(waiting)}]
            waiting = []
        else:
            merged.append(message)
    return merged


def _content(parts: list[Message]) -> str | list[Message]:
    """A server that takes only text may take it only as a string."""
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts

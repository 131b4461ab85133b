"""Server-sent events, kept as the bytes that they came in."""

import json
import re

from procfab.model.fields import Object

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class Splitter:
    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that the chunk completes, each with its closing blank line."""
        searched = max(len(self.pending) - 3, 0)
        self.pending += chunk
        ends = [match.end() for match in _END.finditer(self.pending, searched)]
        events = [bytes(self.pending[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        del self.pending[: ends[-1] if ends else 0]
        return events


def data(event: bytes) -> bytes:
    return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))


def encode(event: Object) -> bytes:
    return framed(event, json.dumps(event, separators=(",", ":")).encode())


def framed(event: Object, text: bytes) -> bytes:
    name = f"event: {kind}\n" if (kind := event.get("type")) in ("error", "response.failed") else ""
    return b"%bdata: %b\n\n" % (name.encode(), text)

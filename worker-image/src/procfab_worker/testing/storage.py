"""Files, in memory."""

import hashlib
import os
from collections.abc import Callable
from typing import BinaryIO

from procfab_worker.errors import Denied, Invalid
from procfab_worker.protocol import Message

MAX_FILE_BYTES = 5 * 2**30  # the chart's default


class StandInStorage:
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def add(self, name: str, content: bytes) -> Message:
        id = f"file-{len(self._files) + 1:032x}"
        self._files[id] = content
        return {"$file": id, "name": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    def read(self, id: str) -> bytes:
        if id not in self._files:
            raise Denied(f"the process cannot read {id}: it did not make that file, and `harness.file` did not either")
        return self._files[id]

    async def put(self, name: str, source: BinaryIO) -> Message:
        if (size := source.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
            raise Invalid(f"the file has {size:,} bytes, and the chart's limits.fileSize is 5Gi by default")
        source.seek(0)
        return self.add(name, source.read())

    async def get(self, id: str, begin: Callable[[], Callable[[bytes], object]]) -> str:
        begin()(content := self.read(id))
        return hashlib.sha256(content).hexdigest()

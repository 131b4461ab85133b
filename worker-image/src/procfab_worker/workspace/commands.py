"""Running one command of the shell, within its limits of time and output."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from procfab_worker.masking import Mask

HEAD_BYTES, TAIL_BYTES = 40 * 1024, 20 * 1024
READ_BYTES = 2**20  # the most that a pipe can be made to hold, so that one read empties it
RECHECK_SECONDS = 0.02


class _Output:
    """Its start and its end. It is masked first, since a cut could leave half a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._head = self._tail = self._held = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        shown, self._held = self._mask.stream(self._held + data)
        self._size += len(shown)
        room = HEAD_BYTES - len(self._head)
        self._head += shown[:room]
        self._tail = (self._tail + shown[room:])[-TAIL_BYTES:]

    def text(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        note = b"\n[... %d bytes cut ...]\n" % cut if cut else b""
        return (self._head + note + self._tail + self._held).decode(errors="replace").replace("\0", "\\0")


class Command:
    def __init__(self, command: str, folder: Path) -> None:
        self._process = subprocess.Popen(
            [shutil.which("bash") or "sh", "-c", "--", command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self._process.stdout
        self._pipe = self._process.stdout.fileno()

    def wait(self, seconds: float, mask: Mask, is_wanted: Callable[[], bool]) -> dict[str, Any]:
        """Until the shell itself ends, whatever it leaves in the background. `code` is None if it was killed."""
        output, deadline, sources = _Output(mask), time.monotonic() + seconds, [self._pipe]
        while (code := self._process.poll()) is None and time.monotonic() < deadline and is_wanted():
            if select.select(sources, [], [], RECHECK_SECONDS)[0]:
                output.add(data := os.read(self._pipe, READ_BYTES))
                sources = sources if data else []
        if code is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        if select.select(sources, [], [], 0)[0]:
            output.add(os.read(self._pipe, READ_BYTES))
        return {"output": output.text(), "code": 128 - code if code and code < 0 else code}

    def drain(self) -> None:
        """What it left in the background would die at its next write to a closed pipe."""
        while os.read(self._pipe, READ_BYTES):
            pass

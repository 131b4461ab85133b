"""The pod's log: masked, unbuffered, and with its tail kept for a failure report."""

import io
import os
import select
import threading
from collections.abc import Callable
from typing import Any

from procfab_worker.masking import Mask

TAIL_BYTES = 4096


class Tail:
    """The end of what was written."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, data: bytes) -> None:
        self._data = (self._data + data[-TAIL_BYTES:])[-TAIL_BYTES:]

    def text(self) -> str:
        return self._data.decode(errors="ignore").replace("\0", "")


def write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # a subprocess can make the pipe that it shares non-blocking
            select.select([], [descriptor], [])


class _Masked(io.RawIOBase):
    """Writes before it returns, so that a runtime killed a moment later has still logged the line.

    The supervisor masks too, but cannot find a secret whose halves have a subprocess's text between them.
    """

    _lock = threading.RLock()

    def __init__(self, descriptor: int, mask: Mask, write: Callable[[int, bytes], None]) -> None:
        self.name = descriptor
        self._write = write
        self._mask = mask
        self._held = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.name

    def write(self, data: Any) -> int:
        written = bytes(data)
        with self._lock:
            shown, self._held = self._mask.stream(self._held + written)
            self._write(self.name, shown)
        return len(written)


def _unlock_in_child() -> None:
    _Masked._lock = threading.RLock()  # the thread that held it does not exist after a fork


os.register_at_fork(after_in_child=_unlock_in_child)


def masked(descriptor: int, mask: Mask, write: Callable[[int, bytes], None]) -> io.TextIOWrapper:
    """A replacement for `sys.stdout` or `sys.stderr`."""
    raw = _Masked(descriptor, mask, write)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)

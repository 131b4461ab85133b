"""Blobs as files in one folder."""

import errno
import os
import shutil
from pathlib import Path
from typing import BinaryIO

from procfab.blobs.base import MORE_ROOM, PIECE, BlobError
from procfab.model.refusals import NoRoom

_SYNC_EVERY = 8 * 2**20  # or one long sync at the end would hold up the commits of a store on the same disk


class Volume:
    piece = PIECE
    failures: tuple[type[Exception], ...] = (OSError,)

    def __init__(self, mount: Path, size: int | None, share: float) -> None:
        self._mount, self._folder = mount, mount / "files"
        self._size, self._share = size, share

    def __str__(self) -> str:
        return f"the volume at {self._mount}"

    def reported(self, failure: Exception) -> Exception:
        if getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return NoRoom(f"{self} is full; {MORE_ROOM}")
        return BlobError(f"{self} failed: {failure}")

    def capacity(self) -> int:
        """A claim may be a folder of a much larger disk."""
        total = shutil.disk_usage(self._mount).total
        return int(self._share * min(total, self._size or total))

    def create(self, id: str, size: int) -> "_Writer":
        self._folder.mkdir(exist_ok=True)
        return _Writer(self._folder / id)

    def open(self, id: str) -> BinaryIO | None:
        try:
            return (self._folder / id).open("rb")
        except FileNotFoundError:
            return None

    def delete(self, id: str) -> None:
        for name in (id, f"{id}.part"):
            (self._folder / name).unlink(missing_ok=True)


class _Writer:
    def __init__(self, path: Path) -> None:
        self._path, self._part = path, path.with_suffix(".part")
        self._file = self._part.open("wb")
        self._unsynced = 0

    def write(self, data: bytes | bytearray) -> None:
        self._unsynced += self._file.write(data)
        if self._unsynced >= _SYNC_EVERY:
            self._sync()

    def commit(self) -> None:
        self._sync()
        self._part.replace(self._path)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def close(self) -> None:
        self._file.close()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._unsynced = 0

"""The bytes of files, on their way into a backup and out of one."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from procfab.blobs.base import BlobError, Damaged
from procfab.blobs.places import Blobs
from procfab.model.files import ID_PATTERN
from procfab.store import archive
from procfab.store.archive import BadBackup
from procfab.store.whole import Whole

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    size: int
    sha256: str | None  # an unfinished one has none


def listed(store: Whole) -> dict[str, Listed]:
    rows = store.execute("SELECT id, size, sha256 FROM files") if store.columns("files") else []
    return {id: Listed(size, sha256) for id, size, sha256 in rows if re.fullmatch(ID_PATTERN, id)}


def write(blobs: Blobs, writer: archive.Writer, files: dict[str, Listed]) -> None:
    """One whose bytes have gone, as they do when its process is deleted meanwhile, must not cost the whole backup."""
    for id, (_, sha256) in files.items():
        try:
            if sha256:
                writer.add_file(id, blobs.read(id, sha256))
        except Damaged as error:
            writer.retract_file()
            log.warning("warning: a file is left out: %s", error)


class Restorer:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._added: list[str] = []

    def add(self, id: str, file: Listed | None, pieces: Iterable[bytes]) -> None:
        """It also mends a damaged copy. A backup holds only the start of one that it found to be damaged itself."""
        if file is None:
            raise BadBackup(f"it holds a file {id[:60]!r} that its store does not")
        if (found := self._blobs.checksum(id)) is None:
            self._added.append(id)
        elif found == file.sha256:
            return
        with closing(self._blobs.create(id, file.size)) as upload:
            held = bytearray()
            for piece in pieces:
                held += piece
                if len(held) >= self._blobs.piece:
                    upload.write(held)
                    held = bytearray()
            if held:
                upload.write(held)
            if upload.sha256 == file.sha256:
                upload.commit()
                return
        self._blobs.undo_create(id)

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(BlobError):
                for id in self._added:
                    self._blobs.undo_create(id)
            raise

    def delete(self, ids: Iterable[str]) -> None:
        with suppress(BlobError):
            for id in ids:
                self._blobs.delete(id)

"""The places that the settings name. New blobs go to the first, and older ones are read wherever they lie."""

import hashlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

from procfab.blobs.base import MORE_ROOM, PIECE, Damaged, Place, Reader
from procfab.blobs.volume import Volume
from procfab.model.quantities import amount
from procfab.model.refusals import NoRoom
from procfab.model.settings import FileSettings, StoreSettings


class Blobs:
    def __init__(self, files: FileSettings, store: StoreSettings) -> None:
        self._places: list[Place] = []
        if files.s3:
            from procfab.blobs.bucket import Bucket  # boto3 takes 30 MB

            self._places.append(Bucket(files.s3))
        if files.path:
            self._places.append(Volume(files.path, int(amount(files.size or "0")), share=1))
        if store.path:
            self._places.append(Volume(store.path.parent, int(amount(store.size or "0")), share=0.5))

    @property
    def piece(self) -> int:
        return self._first.piece

    def capacity(self) -> int | None:
        with _reported(self._first):
            return self._first.capacity()

    def create(self, id: str, size: int) -> "Upload":
        return Upload(self._first, id, size)

    def checksum(self, id: str) -> str | None:
        """Of what the place that new ones go to has under this id."""
        digest = hashlib.sha256()
        with _reported(self._first):
            if (reader := self._first.open(id)) is None:
                return None
            with closing(reader):
                while piece := reader.read(PIECE):
                    digest.update(piece)
        return digest.hexdigest()

    def read(self, id: str, sha256: str) -> Generator[bytes, None, None]:
        """The last piece is held back until the checksum is right, so nobody takes damaged bytes for whole."""
        place, reader = self._find(id)
        digest = hashlib.sha256()
        with _reported(place), closing(reader):
            piece = reader.read(PIECE)
            while following := reader.read(PIECE):
                digest.update(piece)
                yield piece
                piece = following
        digest.update(piece)
        if digest.hexdigest() != sha256:
            raise Damaged(f"the bytes of {id} in {place} do not match its checksum")
        yield piece

    def delete(self, id: str) -> None:
        for place in self._places:
            with _reported(place):
                place.delete(id)

    def undo_create(self, id: str) -> None:
        """A copy in another place stays."""
        with _reported(self._first):
            self._first.delete(id)

    @property
    def _first(self) -> Place:
        if not self._places:
            raise NoRoom(f"files have nowhere to go, since the store is on PostgreSQL; {MORE_ROOM}")
        return self._places[0]

    def _find(self, id: str) -> tuple[Place, Reader]:
        for place in self._places:
            with _reported(place):
                if reader := place.open(id):
                    return place, reader
        raise Damaged(f"the bytes of {id} are missing; an administrator can check the chart's `files`")


class Upload:
    """All pieces but the last must have at least `Blobs.piece` bytes."""

    def __init__(self, place: Place, id: str, size: int) -> None:
        self._place = place
        self._digest = hashlib.sha256()
        with _reported(place):
            self._writer = place.create(id, size)

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def write(self, data: bytes | bytearray) -> None:
        self._digest.update(data)
        with _reported(self._place):
            self._writer.write(data)

    def commit(self) -> None:
        with _reported(self._place):
            self._writer.commit()

    def close(self) -> None:
        with _reported(self._place):
            self._writer.close()


@contextmanager
def _reported(place: Place) -> Iterator[None]:
    try:
        yield
    except place.failures as error:
        raise place.reported(error) from error

"""What a place for blobs does. A blob is written once, under its file's id."""

from typing import Protocol

PIECE = 2**20


class BlobError(Exception):
    """The place failed, and may do better later."""


class Damaged(Exception):
    """The bytes are missing, or are not those that were stored."""


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...


class Writer(Protocol):
    def write(self, data: bytes | bytearray) -> None:
        """All but the last have at least the place's `piece` bytes."""

    def commit(self) -> None:
        """Only now can it be read, and it outlasts a power cut."""

    def close(self) -> None: ...


class Place(Protocol):
    piece: int
    failures: tuple[type[Exception], ...]

    def capacity(self) -> int | None:
        """The most bytes that it may hold."""

    def create(self, id: str, size: int) -> Writer: ...

    def open(self, id: str) -> Reader | None: ...

    def delete(self, id: str) -> None:
        """Also what an unfinished writer left."""

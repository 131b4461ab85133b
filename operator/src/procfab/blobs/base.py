"""What a place for blobs does. A blob is written once, under its file's id."""

from typing import Protocol

PIECE = 256 * 2**10  # the allocator maps fresh pages for each larger buffer
MORE_ROOM = (
    "an administrator can give files a claim of their own with the chart's files.size, or a bucket with files.s3"
)


class BlobError(Exception):
    """The place failed, and may do better later."""


class Misconfigured(BlobError):
    """It will do no better until somebody mends the settings."""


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

    def reported(self, failure: Exception) -> Exception:
        """What to raise for one of `failures`."""

    def capacity(self) -> int | None:
        """The most bytes that it may hold."""

    def create(self, id: str, size: int) -> Writer: ...

    def open(self, id: str) -> Reader | None: ...

    def delete(self, id: str) -> None:
        """Also what an unfinished writer left."""

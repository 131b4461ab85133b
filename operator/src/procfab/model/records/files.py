"""Files, less their bytes, and who holds them."""

from dataclasses import dataclass

from procfab.model.fields import Object
from procfab.model.records.base import Record


@dataclass(kw_only=True, eq=False)
class File(Record):
    """The row comes before the bytes and goes after them, so no bytes are ever unaccounted for."""

    table = "files"
    namespace: str
    name: str
    size: int
    created_at: float
    kept_until: float  # even if nothing holds it
    uploader: str | None = None  # a caller of the HTTP API
    sha256: str | None = None  # only while it can be read: not during its upload, nor during its removal

    @property
    def reference(self) -> Object:
        return {"$file": self.id, "name": self.name, "size": self.size, "sha256": self.sha256}


@dataclass(kw_only=True, eq=False)
class FileHold(Record):
    """The process may read the file, which stays for as long as the owner does."""

    table = "file_holds"
    file: str
    process: str
    owner: str  # one of the process's requests, or for its state the process itself


@dataclass(kw_only=True, eq=False)
class FileUsage(Record):
    """The bytes of a namespace's files. Its id is the namespace's name."""

    table = "file_usage"
    size: int = 0

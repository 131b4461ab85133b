"""Files as values: `ctx.put_file` and `ctx.get_file`."""

import asyncio
import io
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, TypeGuard

from procfab_worker.effects import Effects
from procfab_worker.errors import Invalid
from procfab_worker.protocol import Message

if TYPE_CHECKING:
    from pathlib import Path

MAX_NAME_BYTES = 255
_ID = r"file-[0-9a-f]{32}"


class Storage(Protocol):
    """Raises `Denied` or `Invalid` as the operator does."""

    async def put(self, name: str, source: BinaryIO) -> Message:
        """All of `source`, from its start. Returns the reference."""

    async def get(self, id: str, begin: Callable[[], Callable[[bytes], object]]) -> str:
        """Each try calls `begin`, and then what that returns with each piece. Returns their SHA-256."""


def is_reference(value: object) -> TypeGuard[Message]:
    """Whether it has the shape of one. Only `get_file` tells whether this process may read it."""
    return isinstance(value, dict) and isinstance(id := value.get("$file"), str) and bool(re.fullmatch(_ID, id))


def is_file_name(name: object) -> bool:
    if not isinstance(name, str) or name in ("", ".", "..") or re.search(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]", name):
        return False
    return len(name.encode()) <= MAX_NAME_BYTES


class Copies:
    """The files that this pod has fetched. Each is fetched once, unless the handler has changed or moved its copy."""

    def __init__(self, storage: Storage, folder: str | None = None) -> None:
        self.storage = storage
        self._folder = folder
        self._stamps: dict[Path, tuple[int, int, str]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, reference: Message) -> "Path":
        import tempfile  # both are slow to import
        from pathlib import Path

        id, name = reference["$file"], reference.get("name")
        # Whoever passed the reference on could have changed its name.
        path = Path(self._folder or tempfile.gettempdir(), "files", id, str(name) if is_file_name(name) else id)
        async with self._locks[id]:
            known = self._stamps.get(path)
            if not (known and path.exists() and known[:2] == _stamp(path)):
                sha256 = await self._fetch(id, path)
                known = self._stamps[path] = (*_stamp(path), sha256)
        if reference.get("sha256", known[2]) != known[2]:
            raise Invalid(f'the file "{path.name}" has the SHA-256 {known[2]}, and its reference has another')
        return path

    async def _fetch(self, id: str, path: "Path") -> str:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)

        def begin() -> Callable[[bytes], object]:
            file.seek(0)
            file.truncate()
            return file.write

        try:
            with path.open("xb") as file:
                return await self.storage.get(id, begin)
        except BaseException:
            path.unlink(missing_ok=True)
            raise


def _stamp(path: "Path") -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_ctime_ns


class Files:
    """For one turn."""

    def __init__(self, copies: Copies, effects: Effects) -> None:
        self._copies = copies
        self._effects = effects

    async def put(self, content: object, name: str | None) -> Message:
        """A replay does not look at the content, which a step that it skips may have written."""
        if isinstance(content, str | os.PathLike):
            name = os.fsdecode(content).rstrip("/").rpartition("/")[2] if name is None else name
        elif not isinstance(content, bytes | bytearray | memoryview | io.BufferedIOBase):
            raise Invalid(f"the content has type {type(content).__name__}; give a path, or bytes")
        if not is_file_name(name := "file" if name is None else name):
            rule = f"one has 1 to {MAX_NAME_BYTES} bytes, and no slash, backslash or control character"
            raise Invalid(f"{name!r:.100} cannot be a file's name: {rule}. To store text, give `text.encode()`")

        async def store() -> Message:
            with _opened(content) as source:
                return await self._copies.storage.put(name, source)

        effects = self._effects
        if effects.in_step:
            return dict(await effects.unjournalled(store))
        return dict(await effects.in_pod(effects.key("putFile", name), "putFile", name, store, once=False))

    async def get(self, reference: object) -> "Path":
        if not is_reference(reference):
            raise Invalid(f'{reference!r:.200} is not a reference to a file, like {{"$file": "file-…", "name": …}}')
        path: Path = await self._effects.unjournalled(lambda: self._copies.of(reference))
        return path


@contextmanager
def _opened(content: Any) -> Iterator[BinaryIO]:
    if isinstance(content, bytes | bytearray | memoryview):
        yield io.BytesIO(content)
    elif isinstance(content, str | os.PathLike):
        with open(content, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Invalid(f"{os.fsdecode(content)} is not a plain file")
            yield file
    else:
        yield content

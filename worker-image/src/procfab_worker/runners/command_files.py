"""A command's files: those of its input are fetched before it starts, and those that its answer names are stored."""

import os
import stat
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from procfab_worker.context import Context
from procfab_worker.errors import CommandFailed, Denied
from procfab_worker.files import is_reference
from procfab_worker.protocol import Message


async def with_paths(ctx: Context, input: Any) -> Any:
    async def fetched(value: Message) -> Message:
        if not is_reference(value):
            return value
        ctx.progress("its files are being fetched")
        try:
            return value | {"path": str(await ctx.get_file(value))}
        except Denied as error:
            print(f"procfab: a reference gets no path: {error}", flush=True)
            return value

    return await _replaced(input, fetched)


async def with_references(ctx: Context, answer: Any, outputs: Path) -> Any:
    """A command that leaves no file means something else by `$file`."""
    stored: dict[str, Message] = {}

    async def referred(value: Message) -> Message:
        if is_reference(value):
            return {key: part for key, part in value.items() if key != "path"}
        if len(value) > 1 or not isinstance(name := value["$file"], str) or not _has_any(outputs):
            return value
        if name not in stored:
            ctx.progress("its files are being stored")
            with _opened(outputs, name) as file:
                stored[name] = await ctx.put_file(file, Path(name).name)
        return stored[name]

    return await _replaced(answer, referred)


async def _replaced(value: Any, replace: Callable[[Message], Awaitable[Message]]) -> Any:
    """In place. It does not recurse, since a command's answer may be nested too deeply for that."""
    containers = [top := [value]]
    while containers:
        container: Any = containers.pop()
        for key, part in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(part, dict) and "$file" in part and (other := await replace(part)) is not part:
                container[key] = other
            elif isinstance(part, dict | list):
                containers.append(part)  # type: ignore[arg-type]
    return top[0]


def _has_any(outputs: Path) -> bool:
    return outputs.is_symlink() or (outputs.is_dir() and any(outputs.iterdir()))


def _opened(outputs: Path, name: str) -> BinaryIO:
    """One step at a time, so that no link leads to the pod's token."""
    path = Path(name)
    parts = (path.relative_to(outputs) if path.is_relative_to(outputs) else path).parts
    problem = f"the answer names the file {name!r:.300}, but"
    if not parts or ".." in parts or "/" in parts[0] or "\0" in name:
        raise CommandFailed(f"{problem} that is not within $PROCFAB_OUTPUTS")
    try:
        with ExitStack() as opened:
            folder = None
            for part in (str(outputs), *parts):
                folder = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
                opened.callback(os.close, folder)
            assert folder is not None
            if not stat.S_ISREG(os.fstat(folder).st_mode):
                raise CommandFailed(f"{problem} that is not a plain file; put a folder in an archive")
            return os.fdopen(os.dup(folder), "rb")
    except OSError as error:
        raise CommandFailed(
            f"{problem} $PROCFAB_OUTPUTS has no such plain file, or only a link: {error.strerror}"
        ) from None

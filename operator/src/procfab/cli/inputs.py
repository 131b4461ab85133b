"""The input of a run or a message: from an argument, a file or standard input."""

import json
import os
import select
import stat
import sys
from pathlib import Path
from typing import Any

from procfab.cli import documents
from procfab.cli.documents import Unreadable
from procfab.cli.errors import Error
from procfab.cli.terminal import remark

MAX_INPUT_BYTES = 8 * 2**20  # as in `model.values`, which is slow to import


def body(argument: str | None, file: str | None, *, as_text: bool) -> bytes:
    """The input as JSON. Empty if none is given."""
    if argument is not None and file is not None:
        raise Error("the input is given twice; give either the value or --file")
    if argument is not None:
        return encoded(argument if as_text else from_argument(argument))
    if file is None and not _is_piped():
        return b""
    try:
        text = documents.decode(read(file or "-"))
        if file is None and not text.strip():
            return b""
        return encoded(text if as_text else _from_file(text, Path(file or "").suffix.lower()))
    except Unreadable as error:
        raise Error(f"{'stdin' if file in (None, '-') else file}:{error.line}: {error}") from None


def read(file: str) -> bytes:
    try:
        if file == "-":
            return sys.stdin.buffer.read(documents.MAX_FILE_BYTES + 1)
        with Path(file).open("rb") as stream:
            return stream.read(documents.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Error(f"cannot read {file}: {error.strerror}") from None


def from_argument(text: str) -> Any:
    """JSON if it is JSON, and otherwise text, unless it was plainly meant to be JSON."""
    try:
        return documents.read_json(text)
    except Unreadable as error:
        if text.lstrip().startswith(("{", "[")):
            raise Error(f"the value starts like JSON, but {error}; mend it, or send it as a string") from None
        return text


def encoded(value: Any) -> bytes:
    try:
        data = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (ValueError, RecursionError) as error:
        raise Error(f"the input cannot be written as JSON: {error}") from None
    if len(data) > MAX_INPUT_BYTES:
        raise Error(f"the input is {len(data):,} bytes of JSON; the limit is {MAX_INPUT_BYTES:,}")
    return data


def _from_file(text: str, suffix: str) -> Any:
    if not text.strip():
        raise Unreadable(1, "it is empty; for an input of null, write null")
    try:
        return documents.read_json(text)
    except Unreadable:
        # YAML would find some meaning in broken JSON, and not the one that was meant.
        if suffix == ".json" or (suffix not in (".yaml", ".yml") and text.lstrip().startswith(("{", "["))):
            raise
    found = documents.read_yaml(text, documents.modern)
    if len(found) > 1:
        raise Unreadable(found[1].line_of(()), "a second document starts here, and an input is one")
    if not found:
        raise Unreadable(1, "it holds no value; for an input of null, write null")
    if isinstance(found[0].value, str) and suffix not in (".yaml", ".yml"):
        return text.removesuffix("\n").removesuffix("\r")  # prose, whose lines YAML would join
    return found[0].value


def _is_piped() -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (OSError, AttributeError):
        return False
    is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)  # the pipes of Node.js and ksh are sockets
    if is_pipe and os.name == "posix" and not select.select([sys.stdin], [], [], 2)[0]:
        remark("Waiting for the input on stdin. If there is none, add </dev/null.")
    return is_pipe or stat.S_ISREG(mode)

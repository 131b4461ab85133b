"""Files as values: how JSON refers to one, and what its name may be."""

import re
from itertools import islice

from procfab.model.values import BadValue, printable

ID_PATTERN = r"^file-[0-9a-f]{32}$"
MAX_REFERENCES = 2000  # in one input, result, state or alarm
MAX_NAME_BYTES = 255

# Within a JSON string these quotes would be escaped, so no value need be parsed.
_REFERENCE = re.compile(rb'"\$file"\s*:\s*"(%b)"' % ID_PATTERN[1:-1].encode())
_MAX_IN_A_HOOKS_INPUT = 2 * MAX_REFERENCES  # it holds an input and a result


def named_in(data: bytes) -> list[str]:
    """The ids that this JSON seems to refer to. Whether they are files, and whose, only the store knows."""
    return sorted({found[1].decode() for found in islice(_REFERENCE.finditer(data), _MAX_IN_A_HOOKS_INPUT)})


def require_few(data: bytes, what: str) -> None:
    if next(islice(_REFERENCE.finditer(data), MAX_REFERENCES, None), None):
        raise BadValue(f"{what} refers to more than {MAX_REFERENCES:,} files; put them in an archive")


def checked_name(name: str) -> str:
    has_bad_character = re.search(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]", name)
    if has_bad_character or name in ("", ".", "..") or len(name.encode()) > MAX_NAME_BYTES:
        rule = f"one has 1 to {MAX_NAME_BYTES} bytes, and no slash, backslash or control character"
        raise BadValue(f"{printable(repr(name), 100)} cannot be a file's name: {rule}")
    return name

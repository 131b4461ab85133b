"""The names of tools at the gateway's own MCP address. Frameworks hand them to a provider as they are."""

import hashlib
import itertools
import re
from collections.abc import Iterable

SEPARATOR = "__"  # no ToolServer's name holds an underscore
_TAKEN_BY_PROVIDERS = re.compile(r"[A-Za-z0-9_-]{1,64}")
_STEM_CHARS = 55


def assign(tools: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For each server and tool, `<server>__<tool>` if providers take that, or else an alias.

    An alias ends in a digest of the whole name, so it does not pass to another tool when the list changes.
    """
    names = {tool: SEPARATOR.join(tool) for tool in tools}
    taken = {name for name in names.values() if _TAKEN_BY_PROVIDERS.fullmatch(name)}
    for tool, name in sorted(names.items()):
        if not _TAKEN_BY_PROVIDERS.fullmatch(name):
            aliases = (f"{_stem(name)}_{_digest(name, salt)}" for salt in itertools.count())
            names[tool] = next(alias for alias in aliases if alias not in taken)
            taken.add(names[tool])
    return names


def may_be_alias(name: str) -> bool:
    return bool(_TAKEN_BY_PROVIDERS.fullmatch(name) and re.search(r"_[0-9a-f]{8}\Z", name))


def may_belong_to(name: str, server: str) -> bool:
    return name.startswith((server + SEPARATOR, _stem(server + SEPARATOR)))


def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_STEM_CHARS]


def _digest(name: str, salt: int) -> str:
    return hashlib.sha256(f"{salt} {name}".encode()).hexdigest()[:8]

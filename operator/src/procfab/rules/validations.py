"""What a tenant wrote that must be run to be judged, as plain data that can be sent to another process."""

from typing import Literal, NamedTuple

# By the place of each item that was not met. Empty if all were.
Findings = dict[str, str]


class Item(NamedTuple):
    """A schema, rule or script is compiled. An input or a result must meet a schema, and a check must hold."""

    kind: Literal["schema", "rule", "script", "input", "result", "check"]
    place: str  # in the contract
    source: str
    complaint: str = ""  # what its fault starts with

    @property
    def only_compiles(self) -> bool:
        return self.kind in ("schema", "rule", "script")


class Validation(NamedTuple):
    items: tuple[Item, ...]
    input: bytes = b"null"  # these two are JSON
    result: bytes = b"null"

"""What every record has, and the JSON that is kept beside one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar


@dataclass(kw_only=True, eq=False)
class Record:
    """A row. Assigning to a field is all it takes to save it, so fields hold only immutable values.

    A field of type `bytes` is JSON that may be large. It is not loaded with its record: see `Transaction.read`.
    """

    table: ClassVar[str]
    id: str

    def observe(self, on_change: Callable[["Record", str], None]) -> None:
        self.__dict__["_on_change"] = on_change

    def __setattr__(self, name: str, value: object) -> None:
        fields = self.__dict__
        if "_on_change" in fields and fields.get(name, ...) != value:
            fields["_on_change"](self, name)
        fields[name] = value


@dataclass(kw_only=True, eq=False)
class Payload(Record):
    """JSON that may be large, kept apart from the rows that every decision reads."""

    table = "payloads"
    owner: str
    body: str
    size: int | None = None  # in bytes; unknown if an earlier release wrote it

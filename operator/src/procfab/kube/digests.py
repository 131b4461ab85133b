"""Keeps large results out of memory. A pass needs only to know whether a status shows the result that it should."""

import hashlib
import json
from dataclasses import dataclass

from procfab.model.fields import Json, Object
from procfab.model.values import weight

MAX_CACHED_WEIGHT = 2 * 2**10


@dataclass(frozen=True, eq=False, slots=True)
class Digest:
    """Stands for a value, and is equal to it."""

    sha256: bytes

    def __eq__(self, other: object) -> bool:
        return other is not ... and self.sha256 == (other if isinstance(other, Digest) else _digest(other)).sha256

    def __hash__(self) -> int:
        return hash(self.sha256)


def trim(status: Object) -> Object:
    result = status.get("result")
    if result is None or isinstance(result, Digest) or weight(json.dumps(result).encode()) <= MAX_CACHED_WEIGHT:
        return status
    return status | {"result": _digest(result)}


def lacks_result(status: Object) -> bool:
    return isinstance(status.get("result"), Digest)


def _digest(value: Json) -> Digest:
    """It is the same for what the API server makes of the value: keys in order, and 1 for 1.0."""
    plain = json.loads(json.dumps(value), parse_float=_number)
    return Digest(hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).digest())


def _number(text: str) -> float | int:
    return int(number) if (number := float(text)).is_integer() else number

"""Kubernetes' quantities, such as `500m` and `2Gi`."""

import re
from decimal import Decimal

_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def amount(quantity: str | int) -> Decimal:
    match = re.fullmatch(r"(.+?)([KMGTPE]i|[numkMGTPE])?", str(quantity))
    assert match
    number, suffix = Decimal(match[1]), match[2]
    if suffix is None:
        return number
    return number * 1024 ** ("KMGTPE".index(suffix[0]) + 1) if suffix.endswith("i") else number.scaleb(_DECIMAL[suffix])

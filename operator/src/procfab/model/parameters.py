"""Default body fields for model calls, as a ModelEndpoint or a contract gives them."""

from typing import Annotated

from pydantic import AfterValidator

from procfab.model.fields import AnyObject, Object
from procfab.model.values import dump

MAX_BYTES = 16 * 1024
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_PER_CALL = ("model", "messages", "input", "system", "instructions", "tools", "functions", "n", "stream")


def _checked(parameters: Object) -> Object:
    if taken := [name for name in _PER_CALL if name in parameters]:
        raise ValueError(f"each call sets {' and '.join(taken)} for itself; leave that out")
    for name in parameters.keys() & OUTPUT_LIMITS:
        if type(parameters[name]) is not int or not 1 <= parameters[name] <= 10**6:
            raise ValueError(f"{name} must be a whole number from 1 to 1,000,000")
    if (size := len(dump(parameters).encode(errors="replace"))) > MAX_BYTES:
        raise ValueError(f"they are {size:,} bytes of JSON, and the limit is {MAX_BYTES:,}")
    return parameters


Parameters = Annotated[AnyObject, AfterValidator(_checked)]

"""Durations and times, as handlers write them."""

import re
from datetime import datetime, timedelta

from procfab_worker.errors import Invalid

Duration = float | str | timedelta

MAX_SECONDS = 100 * 365 * 86400  # beyond this it is a mistake of units, and soon past what a date can hold

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"


def seconds(duration: object, name: str) -> float:
    if isinstance(duration, timedelta):
        amount = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        amount = duration
    elif isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration):
        amount = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    else:
        raise Invalid(f'{name} is {duration!r}; use seconds, a timedelta, or a string like "90s", "1h30m" or "7d"')
    if not 0 <= amount <= MAX_SECONDS:
        raise Invalid(f"{name} is {duration!r}; a duration lies between zero and 100 years")
    return float(amount)


def unix_time(time: datetime | str, name: str) -> float:
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time.upper())
        except ValueError:
            raise Invalid(f'{name} is {time!r}; write a time like "2030-01-31T07:00:00Z"') from None
    if time.utcoffset() is None:
        raise Invalid(f'{name} is {time.isoformat()}, which has no time zone; add one, such as "Z" or datetime.UTC')
    return time.timestamp()


def due(when: object, name: str) -> dict[str, float]:
    """`{"at": Unix time}` for a time, `{"after": seconds}` for a duration."""
    if isinstance(when, datetime) or (isinstance(when, str) and re.match(r"[0-9]{4}-", when)):
        return {"at": unix_time(when, name)}
    return {"after": seconds(when, name)}

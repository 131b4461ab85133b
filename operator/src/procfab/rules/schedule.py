"""When a schedule fires. A line means what it does in a CronJob, whose parser is robfig/cron.

The library that searches the calendar follows Debian's cron. So each field is rewritten into a form on which the two
agree, and the search runs on wall-clock times, which are then placed in the zone.

Daylight saving is the exception, and is handled as Debian's cron does: a fixed time of day that the clocks skip fires
just after the jump, and one that they repeat fires once.
"""

import math
import re
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from procfab.model.process import Schedule

_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_DAY = 86400
_SEARCHED_YEARS = 50
_NANOSECONDS = {"ns": 1, "us": 10**3, "\xb5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_AMOUNT = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})"


class BadSchedule(ValueError):
    pass


def next_tick(schedule: Schedule, after: float, last_tick: float | None = None) -> float:
    """An interval counts from when `last_tick` was due, so that a tick that runs late delays no other."""
    try:
        zone = ZoneInfo(schedule.time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadSchedule(
            f'spec.schedule.timeZone: "{schedule.time_zone}" is not a time zone; use an IANA name such as Europe/Oslo'
        ) from None
    line = schedule.cron.strip()
    if line.startswith("@every"):
        interval, start = _interval(line), math.floor(after if last_tick is None else last_tick)
        return start + interval * ((after - start) // interval + 1)
    fields = _WORDS.get(line, line).split()
    try:
        is_fixed = not any(field.startswith(("*", "?")) for field in fields[:2])
        return _first_after(after, _for_library(fields), zone, is_fixed)
    except CronSimError as error:
        raise BadSchedule(
            f'spec.schedule.cron: "{line}": {str(error).lower()}; '
            'write minute, hour, day of month, month and day of week, such as "0 7 * * *"'
        ) from None


def _interval(line: str) -> int:
    """The duration is Go's. It is cut to whole seconds, and is at least one."""
    duration = line.removeprefix("@every").strip()
    if re.fullmatch(rf"[-+]?(0|({_AMOUNT})+)", duration):
        total = sum(Decimal(number) * _NANOSECONDS[unit] for number, unit in re.findall(_AMOUNT, duration))
        if total < 2**63:
            return 1 if duration.startswith("-") else max(1, int(total) // 10**9)
    raise BadSchedule(
        f'spec.schedule.cron: "{line}": bad duration; write hours, minutes and seconds, such as "@every 1h30m"'
    )


def _for_library(fields: list[str]) -> str:
    if len(fields) != len(_BOUNDS):
        raise CronSimError("wrong number of fields")
    return " ".join(_field(field, *bounds) for field, bounds in zip(fields, _BOUNDS, strict=True))


def _field(field: str, low: int, high: int) -> str:
    """A day must match both of its fields if either is a star, and otherwise one. A star with a step is no star.

    The library goes by a field's first character, so only a true star is written as one.
    """
    terms, is_star = [], False
    for term in filter(None, re.sub(r"(?<![^-,/])\+(?=[0-9])", "", field).split(",")):
        span, slash, step = term.partition("/")
        if span.partition("-")[0] in ("*", "?"):
            is_star |= not slash or step.lstrip("0") == "1"
            span = f"{low}-{high}"
        elif slash and re.fullmatch(r"[0-9]+|[A-Za-z]{3}", span):  # N/step runs to the field's end
            span = f"{span}-{max(high, int(span)) if span.isdigit() else high}"
        terms.append(span + slash + step)
    return ",".join(["*", *terms] if is_star else terms) or field


def _first_after(after: float, line: str, zone: ZoneInfo, is_fixed: bool) -> float:
    def wall(time: float) -> datetime:
        return datetime.fromtimestamp(time, zone).replace(tzinfo=None)

    start = min(wall(after), wall(after + _DAY) - timedelta(days=1))  # the clocks may be about to go back
    ahead: list[float] = []
    for match in takewhile(lambda match: match.year <= start.year + _SEARCHED_YEARS, CronSim(line, start)):
        instants = _instants(match, zone, is_fixed)
        ahead += [instant for instant in instants if instant > after]
        if instants and instants[0] > after:
            break
    if not ahead:
        raise CronSimError("it never fires")
    return min(ahead)


def _instants(wall: datetime, zone: ZoneInfo, is_fixed: bool) -> list[float]:
    """When the zone's clocks show this time. A fixed time of day has one instant, also if they skip or repeat it."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first <= second:
        return [first] if is_fixed else sorted({first, second})
    minutes = range(int(second), int(first) + 1, 60)
    after_the_jump = (time for time in minutes if datetime.fromtimestamp(time, zone).replace(tzinfo=None) > wall)
    return [next(after_the_jump, first)] if is_fixed else []

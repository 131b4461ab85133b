"""What the real kernel refuses although the runtime lets it through. See docs/limits.md."""

import json
import re
from collections.abc import Sized
from decimal import Decimal, InvalidOperation

from procfab_worker import values
from procfab_worker.errors import Invalid
from procfab_worker.protocol import Message

MAX_ID_CHARS = 300
MAX_KEY_CHARS = 1000  # of a spawn key, as JSON
MAX_GATHERED = 100_000
MAX_QUESTION_CHARS = 100_000
MAX_OPTIONS = 100
MAX_OPEN_QUESTIONS = 100
MAX_ALARMS = 1000
MAX_ALARM_CHANGES = 5000
MAX_COUNT = 10**12
MAX_USD = 10**6
USD_PLACES = 12
MAX_OUTPUT_CHARS = values.Limits().value_bytes

MAX_JOURNAL = 128 * 2**20  # characters, for one turn
FOR_AN_EFFECT = 1024
FOR_A_TARGET = 64
JOURNAL_FULL = (
    f"a turn's effects and their results come to at most {MAX_JOURNAL // 2**20} MiB; spread the work over children"
)

_COUNTS = ("tokens", "toolCalls", "tool_calls", "children", "turns")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Refusal(Exception):
    """An error for the handler. Any other exception in the kit's kernel is a stand-in's, and goes to the test."""

    def __init__(self, message: str, error: type[Exception] = Invalid) -> None:
        super().__init__(message)
        self.error = {"type": error.__name__, "message": message}


def check_length(value: Sized, name: str, limit: int = MAX_ID_CHARS) -> None:
    if len(value) > limit:
        unit = "characters" if isinstance(value, str) else "items"
        raise Refusal(f"{name} has {len(value):,} {unit}; the limit is {limit:,}")


def check_value(value: object, name: str) -> None:
    """For a handler's value together with what the kernel stores around it."""
    try:
        values.checked(value, name, values.Limits())
    except Invalid as error:
        raise Refusal(str(error)) from None


def check_spawn_key(key: str | None) -> None:
    if len(json.dumps(key)) > MAX_KEY_CHARS:
        raise Refusal(f"a spawn key has at most {MAX_KEY_CHARS:,} characters as JSON")


def check_budget(budget: Message) -> None:
    for name, amount in budget.items():
        if name not in (*_COUNTS, "usd"):
            raise Refusal(f"budget.{name} is no budget; use tokens, usd, toolCalls, children or turns")
        if amount is not None and name == "usd" and not _is_usd(amount):
            raise Refusal(f"budget.usd is {amount!r}; use 0 to {MAX_USD:,} dollars, with at most 12 decimal places")
        if amount is not None and name != "usd" and not _is_count(amount):
            raise Refusal(f"budget.{name} is {amount!r}; use a whole number from 0 to {MAX_COUNT:,}")


def check_room_for_alarm(alarms_set: int, process: str) -> None:
    if alarms_set >= MAX_ALARMS:
        raise Refusal(f"{process} has {MAX_ALARMS} alarms set, which is the limit")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def _is_count(amount: object) -> bool:
    if isinstance(amount, str):
        return bool(re.fullmatch(r"\s*\+?[0-9]+(_[0-9]+)*(\.0+)?\s*", amount)) and float(amount) <= MAX_COUNT
    return isinstance(amount, int | float) and 0 <= amount <= MAX_COUNT and amount == int(amount)


def _is_usd(amount: object) -> bool:
    try:
        dollars = Decimal(str(amount).strip())
    except InvalidOperation:
        return False
    return dollars.is_finite() and 0 <= dollars <= MAX_USD and dollars == round(dollars, USD_PLACES)

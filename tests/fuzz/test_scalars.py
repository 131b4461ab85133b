"""Durations, money, quantities, schedules, and the values that schemas and rules are run on."""

import json
import math
import re
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import assume
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity
from pydantic import TypeAdapter, ValidationError

from procfab.model import fields, money, scanning, values
from procfab.model.process import Schedule
from procfab.rules import evaluation, resources, schedule
from procfab.rules.validations import Item, Validation
from procfab_worker import Invalid, durations
from tests.support.fuzzing import ODD_TEXT, fuzzed, odd_values, spoiled

DURATION, USD, QUANTITY = map(TypeAdapter, (fields.Duration, money.Usd, fields.Quantity))
PARTS = st.tuples(st.integers(0, 999_999), st.sampled_from(["", ".5", ".001"]), st.sampled_from(["ms", *"smhd"]))
valid_durations = st.lists(PARTS, min_size=1, max_size=2).map(lambda parts: "".join(f"{a}{b}{c}" for a, b, c in parts))


@fuzzed(150, text=valid_durations | st.text("019.msdh \n-+e٣", max_size=8))
def test_the_worker_reads_every_duration_of_the_operator_alike_up_to_its_100_years(text):
    try:
        DURATION.validate_python(text)
    except ValidationError:
        with pytest.raises(ValueError, match="not a duration"):
            fields.seconds(text)
        return
    if fields.seconds(text) > durations.MAX_SECONDS:
        with pytest.raises(Invalid, match="100 years"):
            durations.seconds(text, "it")
    else:
        assert durations.seconds(text, "it") == pytest.approx(fields.seconds(text))


def joined(*choices):
    return st.tuples(*(st.sampled_from(each.split("|")) for each in choices)).map("".join)


TIMES = joined("0001-01-01|9999-12-31|2030-02-30", "|T00:00| 23:59:60|t24:00", "|Z|z|+23:59|-23:59|+24:00")


@fuzzed(100, when=odd_values | TIMES | st.sampled_from(["9" * 400 + "s", f"{'9' * 308}s" * 2]) | st.timedeltas())
def test_the_worker_makes_a_finite_time_of_anything_or_says_why_not(when):
    with suppress(Invalid):
        (time,) = durations.due(when, "it").values()
        assert math.isfinite(time)


@fuzzed(150, given=odd_values | st.text("019.e-+_ NansI$,٣", max_size=8) | st.decimals().map(str) | st.floats())
def test_an_amount_of_dollars_is_kept_exactly_or_refused(given):
    with suppress(ValidationError):
        amount = USD.validate_python(given)
        written = USD.dump_python(amount)
        assert re.fullmatch(r"[0-9]{1,7}(\.[0-9]{1,12})?", written)
        assert Decimal(written) == amount == Decimal(str(given))


@fuzzed(100, quantity=joined("|0|12|" + "9" * 40, "|.|.5", "|Ki|Mi|Ei|n|u|m|k|M|E|e3|E99|K|i") | st.integers(0, 2**63))
def test_every_quantity_that_the_crd_takes_is_read_as_kubernetes_reads_it(quantity):
    assume(re.search(QUANTITY.json_schema()["pattern"], str(quantity)))
    assert float(resources.amount(quantity)) == pytest.approx(float(parse_quantity(quantity)))


CRON_FIELD = st.sampled_from(
    ["*", "0", "1", "2", "31", "*/7", "*/0", "5-1", "L", "LW", "5L", "1#5", "MON", "²", "1,", "-", "?", "9/2"]
)


@fuzzed(
    75,
    cron=st.lists(st.just("*") | CRON_FIELD, min_size=5, max_size=5).map(" ".join),
    zone=st.sampled_from(["UTC", "Europe/Oslo", "Australia/Lord_Howe"]) | st.sampled_from([*ODD_TEXT, "Europe"]),
)
def test_a_schedule_has_a_next_tick_or_a_clear_fault(cron, zone):
    with suppress(ValidationError, schedule.BadSchedule):
        assert schedule.next_tick(Schedule(cron=cron, time_zone=zone), 1.8e9) > 1.8e9


SCHEMA = {
    "$ref": "#/$defs/a",
    "$defs": {"a": {"required": ["n"], "properties": {"n": {"multipleOf": 2, "maximum": 9}, "s": {"pattern": "^a"}}}},
    "properties": {"list": {"uniqueItems": True, "items": {"enum": [1, "b"]}, "maxItems": 3}},
    "unevaluatedProperties": False,
}


@fuzzed(150, schema=st.just(SCHEMA) | spoiled(SCHEMA), value=spoiled({"n": 2, "s": "a", "list": [1, "b"]}))
def test_any_value_gets_a_verdict_from_any_schema_and_rule(schema, value):
    with suppress(values.BadValue):
        schema, value = values.encode(schema, "it").decode(), values.encode(value, "it")
        items = [Item("check", "rule", "result.n > 1 && size(result.s + string(result.list[0])) > 0", "unmet")]
        if not evaluation.findings(Validation((Item("schema", "schema", schema),))):
            items.append(Item("result", "schema", schema))
        for fault in evaluation.findings(Validation(tuple(items), result=value)).values():
            assert 0 < len(fault.encode()) < 10_000


AWKWARD = st.text('[{"\\a', max_size=4)


@fuzzed(75, value=st.recursive(AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=8))
def test_containers_are_counted_exactly(value, monkeypatch):
    def count(value):
        inner = value.values() if isinstance(value, dict) else value
        return 0 if isinstance(value, str) else 1 + sum(map(count, inner))

    monkeypatch.setattr(scanning, "MAX_CONTAINERS", count(value))
    list(scanning.check_breadth(json.dumps(value).encode()))
    with pytest.raises(values.BadValue):
        list(scanning.check_breadth(json.dumps([value]).encode()))

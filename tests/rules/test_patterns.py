import json

import pytest

from procfab.rules import evaluation
from procfab.rules.validations import Item, Validation


def fault(schema, value, kind="result"):
    text, source = json.dumps(value), json.dumps(schema)
    items = (Item("schema", "schema", source), Item(kind, "value", source))
    found = evaluation.findings(Validation(items, text.encode(), text.encode()))
    assert "schema" not in found
    return found.get("value")


@pytest.mark.parametrize("kind", ["input", "result"])
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        # pydantic 2.12's Decimal, without and with limits on its digits
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "12.50", "."),
        (r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)$", "123.45", "1.234"),
        # zod 3's email and startsWith, and zod 4's duration
        (
            r"^(?!\.)(?!.*\.\.)([a-zA-Z0-9_'+\-\.]*)[a-zA-Z0-9_+-]@([a-zA-Z0-9][a-zA-Z0-9\-]*\.)+[a-zA-Z]{2,}$",
            "o'neil@example.com",
            "a..b@example.com",
        ),
        (r"^\<bl\å\>\ ", "<blå> sky", "blå sky"),
        (r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$", "P1D", "PT"),
        # what either passes on from its user
        (r"^(?<c>.)\k<c>\1$", "aaa", "aab"),
        (r"^(?P<c>.)(?P=c)\Z", "aa", "aa\n"),
        (r"(?<!un)done", "done", "undone"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[.-\w]+$", "a-b.c", "a/b"),
        (r"^[^]{3}$", "a\nb", "ab"),
        (r"^{\w+}$", "{name}", "name"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"^\ud83d\ude00$", "😀", "x"),
        # what only looks like one of those
        (r"^\\<\\Z$", r"\<\Z", "<"),
        (r"^\p{Lu}\x{41}a{2,3}$", "ÅAaa", "åAaa"),
        (r"^\d-\d[a-c]\-\d[\w-]$", "1-2b-3-", "1-2--3-"),
        (r"^[^]a]$", "b", "]"),
    ],
)
def test_a_generated_pattern_means_what_it_does_where_it_came_from(pattern, good, bad, kind):
    assert fault({"pattern": pattern}, good, kind) is None
    assert "does not match" in fault({"pattern": pattern}, bad, kind)


def test_patterns_are_found_wherever_a_schema_has_them_and_data_is_left_alone():
    data = {"pattern": r"\<"}
    schema = {
        "properties": {"default": {"$ref": "#/$defs/enum"}, "pattern": {"const": data}},
        "$defs": {"enum": {"anyOf": [{"pattern": r"^\é"}]}},
        "patternProperties": {r"^(?!x)\ø": {"type": "integer"}},
    }
    assert fault(schema, {"default": "é", "pattern": data, "ø": 1}) is None
    assert fault(schema, {"default": "e"}).startswith("result.default")
    assert fault(schema, {"ø": "one"}).startswith("result.ø")


@pytest.mark.parametrize("within", [lambda s: s, lambda s: {"not": s}], ids=["plain", "negated"])
def test_a_pattern_that_backtracks_without_end_is_named_and_passes_nothing(monkeypatch, within):
    monkeypatch.setattr(evaluation, "_MAX_BACKTRACKS", 1000)
    found = fault({"properties": {"word": within({"pattern": "^(a|a(?!b))*$"})}}, {"word": "a" * 50 + "!"})
    assert "the pattern at #/properties/word/" in found
    assert "backtracks too much" in found

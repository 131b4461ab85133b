"""Names and schemas, made to fit a provider."""

import random
import re
from copy import deepcopy

import jsonschema_rs
import pytest

from procfab.gateway.tools import names, schemas

NUMBER = {"type": "integer"}
ID = "https://example.com/tool.json"
EITHER = {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}


def with_b(reference, **more):
    return EITHER | {"properties": {"a": NUMBER, "b": {"$ref": reference}}} | more


def test_names_are_unique_and_do_not_depend_on_the_other_tools():
    chance = random.Random(1)
    words = ("".join(chance.choices("ab._/ é", k=chance.choice([1, 2, 3, 70]))) for _ in range(500))
    tools = list({(chance.choice(["kit", "k.it", "k" * 63]), word) for word in words})
    given = names.assign(tools)
    assert len(set(given.values())) == len(tools)
    for tool, name in given.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert (names.assign([tool]), names.may_belong_to(name, tool[0])) == ({tool: name}, True)
        assert name == "__".join(tool) or names.may_be_alias(name)


def test_a_tool_keeps_its_own_name_when_that_is_anothers_alias():
    alias = names.assign([("kit", "a.b")])["kit", "a.b"]
    namesake = ("kit", alias.removeprefix("kit__"))
    given = names.assign([("kit", "a.b"), namesake])
    assert given[namesake] == alias != given["kit", "a.b"]


@pytest.mark.parametrize(
    ("schema", "good"),
    [
        (with_b("#/$defs/n", **{"$defs": {"n": NUMBER}}), 1),
        (with_b("#/definitions/n", definitions={"n": {"$ref": "#/properties/a"}}), 1),
        (with_b("#/properties/a"), 1),
        (with_b("#"), {"b": {"a": 1}}),
        (with_b("#/components/a~1b%20c", components={"a/b c": {"$ref": "#/properties/a"}}), 1),
        (with_b("#n", **{"$defs": {"n": NUMBER | {"$anchor": "n"}}}), 1),
        (with_b(f"{ID}#/properties/a", **{"$id": ID}), 1),
        (with_b("n.json", **{"$id": ID, "$defs": {"n": {"$id": "n.json", "$ref": "#/x", "x": NUMBER}}}), 1),
        (EITHER | {"properties": {"default": {"$ref": "#/x"}, "b": {"$ref": "#/properties/default"}}, "x": NUMBER}, 1),
        (EITHER | {"properties": {"input": NUMBER, "b": {"const": {"$ref": "#"}}}}, {"$ref": "#"}),
        ({"type": "object", "$ref": "#/$defs/all", "$defs": {"all": {"properties": {"b": NUMBER}}}}, 1),
        ({"type": "object", "properties": {"page[size]": NUMBER, "b": NUMBER}}, 1),
        ({"type": "object", "properties": {"a" * 65: NUMBER, "b": NUMBER}}, 1),
    ],
)
def test_a_wrapped_schema_takes_what_the_tools_own_takes(schema, good):
    before = deepcopy(schema)
    assert schemas.mend(schema) == []
    fitted, wrapper = schemas.for_providers(schema), schemas.wrapper_of(schema)
    validator = jsonschema_rs.validator_for(fitted, offline=True)
    assert [validator.is_valid({wrapper: {"b": value}}) for value in (good, "bad")] == [True, False]
    assert fitted.keys() <= {"type", "properties", "required", "$id", "$defs", "definitions"}
    assert (schema, wrapper in schema.get("properties", ())) == (before, False)


@pytest.mark.parametrize(
    ("odd", "left"),
    [
        ({"type": "string", "required": True, "description": None}, {"type": "string"}),
        ({"type": "int", "minimum": 0, "exclusiveMinimum": True}, {"minimum": 0}),
        ({"type": [], "enum": None, "anyOf": [], "default": None}, {"default": None}),
        ({"items": {"$ref": "#/$defs/gone"}}, {"items": {}}),
        ({"oneOf": [{"maxLength": "9"}], "x-own": {"type": 1}}, {"oneOf": [{}], "x-own": {"type": 1}}),
        ("string", {}),
    ],
)
def test_what_json_schema_does_not_allow_is_removed(odd, left):
    schema = {"type": "object", "properties": {"type": odd}}
    assert schemas.mend(schema)
    assert schema == {"type": "object", "properties": {"type": left}}
    assert jsonschema_rs.meta.is_valid(schema)


def test_an_array_is_given_the_items_that_openai_demands():
    schema = {
        "type": "object",
        "properties": {"a": {"type": ["array", "null"]}, "b": {"type": "array", "items": NUMBER}},
    }
    fitted = schemas.for_providers(schema)["properties"]
    assert (fitted["a"]["items"], fitted["b"]["items"], "items" in schema["properties"]["a"]) == ({}, NUMBER, False)


def test_boolean_schemas_and_patterns_that_some_providers_refuse_are_left_out():
    odd = {"any": True, "never": False, "id": {"pattern": "^(?!-)"}, "word": {"pattern": "^[a-z]+$"}}
    plain = {"any": {}, "id": {}, "word": {"pattern": "^[a-z]+$"}}
    schema = {"type": "object", "properties": odd | {"inner": {"properties": odd}}, "additionalProperties": False}
    before = deepcopy(schema)
    assert schemas.for_providers(schema) == schema | {"properties": plain | {"inner": {"properties": plain}}}
    assert schema == before

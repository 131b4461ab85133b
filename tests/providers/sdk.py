"""Checks a request's body against the official SDK's own types.

Pydantic checks an `Iterable` only as it is consumed, and a `TypedDict` allows further keys. So the types are turned
into a JSON Schema in which every object is closed.
"""

import json
from functools import cache
from pkgutil import resolve_name

import jsonschema_rs
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

# By name, since the SDKs take seconds to import, and every run of the tests collects this module.
TYPES = {
    "completions": "openai.types.chat.completion_create_params:CompletionCreateParams",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParams",
    "messages": "anthropic.types.message_create_params:MessageCreateParams",
}


class _Closed(GenerateJsonSchema):
    def typed_dict_schema(self, schema):
        return {"additionalProperties": False} | super().typed_dict_schema(schema)

    def model_schema(self, schema):
        """The SDKs also take their response objects, which allow any key. JSON is never one of those."""
        return {"not": {}}

    def is_instance_schema(self, schema):
        return {"not": {}}


@cache
def schema(dialect):
    adapter = TypeAdapter(resolve_name(TYPES[dialect]), config={"arbitrary_types_allowed": True})
    return adapter.json_schema(schema_generator=_Closed)


@cache
def _validator(dialect):
    return jsonschema_rs.validator_for(schema(dialect))


def faults(dialect, body):
    """The fields of the body, or the elements of those that are lists, that the SDK's types do not allow."""
    validator = _validator(dialect)
    if validator.is_valid(body):
        return []
    least = {"model": "m"} | ({} if dialect == "responses" else {"messages": []})
    least |= {"max_tokens": 1} if dialect == "messages" else {}
    parts = [
        {name: part}
        for name, value in body.items()
        for part in ([[each] for each in value] if isinstance(value, list) else [value])
    ]
    wrong = [json.dumps(part) for part in parts if not validator.is_valid(least | part)]
    return wrong or [f"a required field is missing from {sorted(body)}"]

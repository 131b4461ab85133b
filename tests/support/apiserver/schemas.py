"""What a CRD's schema does to an object: pruning, defaults, validation and CEL rules."""

import copy
from functools import cache, cached_property

import jsonschema_rs
from cel_expr_python import cel

_ENVELOPE = ("apiVersion", "kind", "metadata")


class Schema:
    def __init__(self, root):
        self._root = root

    def prune(self, obj):
        """The object without unknown fields and with defaults, and the paths of the fields that were dropped."""
        unknown = []
        content = _pruned({key: obj[key] for key in obj if key not in _ENVELOPE}, self._root, "", unknown)
        return {key: obj[key] for key in _ENVELOPE} | content, unknown

    def fault(self, obj, old):
        for error in self._validator.iter_errors(obj):
            return f"{'.'.join(map(str, error.instance_path))}: Invalid value: {error.message}"
        return next(_broken_rules(obj, old, self._root, ""), None)

    @cached_property
    def _validator(self):
        return jsonschema_rs.Draft4Validator(_as_json_schema(self._root), validate_formats=False)


def _schema_of(schema, key):
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _pruned(value, schema, path, unknown):
    if isinstance(value, list) and "items" in schema:
        return [_pruned(item, schema["items"], f"{path}[{n}]", unknown) for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, part in value.items():
        if isinstance(inner := _schema_of(schema, key), dict):
            if part is not None or inner.get("nullable"):
                kept[key] = _pruned(part, inner, f"{path}.{key}", unknown)
        elif inner or schema.get("x-kubernetes-preserve-unknown-fields"):
            kept[key] = part
        else:
            unknown.append(f"{path}.{key}"[1:])
    defaults = {key: inner["default"] for key, inner in schema.get("properties", {}).items() if "default" in inner}
    return copy.deepcopy(defaults) | kept


def _as_json_schema(schema):
    plain = dict(schema)
    if "properties" in schema:
        plain["properties"] = {key: _as_json_schema(inner) for key, inner in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            plain[key] = _as_json_schema(schema[key])
    if schema.get("x-kubernetes-int-or-string"):
        plain["type"] = ["integer", "string"]
    if schema.get("x-kubernetes-list-type") == "set":
        plain["uniqueItems"] = True
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") else plain


def _broken_rules(value, old, schema, path):
    for each in schema.get("x-kubernetes-validations", ()):
        if old is not None or "oldSelf" not in each["rule"]:
            verdict = _program(each["rule"]).eval(data={"self": value, "oldSelf": old})
            if verdict.value() is not True:
                yield f"{path[1:] or '<nil>'}: Invalid value: {each.get('message', each['rule'])}"
    if isinstance(value, list) and "items" in schema:
        keys = schema.get("x-kubernetes-list-map-keys")
        if keys and len({tuple(item.get(key) for key in keys) for item in value}) < len(value):
            yield f"{path[1:]}: Duplicate value"
        for n, item in enumerate(value):
            yield from _broken_rules(item, None, schema["items"], f"{path}[{n}]")
    elif isinstance(value, dict):
        for key, part in value.items():
            if isinstance(inner := _schema_of(schema, key), dict):
                before = old.get(key) if isinstance(old, dict) else None
                yield from _broken_rules(part, before, inner, f"{path}.{key}")


@cache
def _program(rule):
    return cel.NewEnv(variables={"self": cel.Type.DYN, "oldSelf": cel.Type.DYN}).compile(rule)

"""Brings an object to the form in which it is stored, or refuses it."""

import base64
import json
import re

from tests.support.apiserver.errors import StatusError, invalid
from tests.support.apiserver.resources import RBAC

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")
_NAMESPACE = re.compile(rf"(?=.{{1,63}}$){_LABEL}")
_PATH_SEGMENT = re.compile("[^/%]+")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?")
_MAX_ANNOTATION_BYTES = 256 * 2**10
_MAX_OBJECT_BYTES = 3 * 2**19  # etcd's


def prepare(resource, obj, old, *, strict=False):
    obj = _without_nulls(obj) if resource.schema is None else obj
    metadata = {key: value for key, value in _without_nulls(obj["metadata"]).items() if value not in ({}, [])}
    obj = obj | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    if resource.schema:
        obj, unknown = resource.schema.prune(obj)
        if strict and unknown:
            raise StatusError(400, f'strict decoding error: unknown field "{unknown[0]}"')
    if resource.kind == "Secret" and (texts := obj.pop("stringData", None)):
        obj["data"] = obj.get("data", {}) | {k: base64.b64encode(text.encode()).decode() for k, text in texts.items()}
    text = json.dumps(obj, sort_keys=True, ensure_ascii=False)
    obj = json.loads(text, parse_float=_number, parse_int=_integer)
    fault = _metadata_fault(resource, metadata) or (old and _edit_fault(obj, old))
    if fault := fault or (resource.schema and resource.schema.fault(obj, old)):
        raise invalid(resource, metadata.get("name", ""), fault)
    if len(text.encode()) > _MAX_OBJECT_BYTES:
        raise StatusError(500, "etcdserver: request is too large")
    return obj


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _number(text):
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**63 else number


def _integer(text):
    return int(text) if abs(int(text)) < 2**63 else float(text)


def _metadata_fault(resource, metadata):
    form = _PATH_SEGMENT if resource.group == RBAC else _NAMESPACE if resource.kind == "Namespace" else _SUBDOMAIN
    if not form.fullmatch(name := metadata.get("name", "")):
        return f'metadata.name: Invalid value: "{name}"'
    for value in metadata.get("labels", {}).values():
        if not _LABEL_VALUE.fullmatch(value):
            return f'metadata.labels: Invalid value: "{value}"'
    annotations = metadata.get("annotations", {})
    if sum(len(f"{key}{text}".encode()) for key, text in annotations.items()) > _MAX_ANNOTATION_BYTES:
        return "metadata.annotations: Too long"
    owners = metadata.get("ownerReferences", ())
    if not all(owner.get(field) for owner in owners for field in ("apiVersion", "kind", "name", "uid")):
        return "metadata.ownerReferences: Invalid value: must not be empty"
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        return "metadata.ownerReferences: Invalid value: Only one reference can have Controller set to true"
    return None


def _edit_fault(obj, old):
    if obj["metadata"]["uid"] != old["metadata"]["uid"]:
        return "metadata.uid: Invalid value: field is immutable"
    if obj["kind"] == "Pod" and obj["spec"] != old["spec"]:
        return "spec: Forbidden: pod updates may not change fields other than a few"
    if obj.get("roleRef") != old.get("roleRef"):
        return "roleRef: Invalid value: cannot change roleRef"
    return None

"""Label and field selectors: `key`, `!key`, `key=value` and `key!=value`, joined by commas."""

import re

from tests.support.apiserver.errors import StatusError

_TERM = re.compile(r"(!?)([\w./-]+)(?:(==?|!=)([\w./:-]*))?")
_FIELDS = {
    "Event": {"involvedObject.kind", "involvedObject.name", "involvedObject.uid", "reason", "type"},
    "Pod": {"spec.nodeName", "status.phase"},
}


def selector(resource, namespace, labels="", fields=""):
    """A function that says whether an object is selected."""
    by_label, by_field = _parse(labels), _parse(fields)
    for _, key, _, _ in by_field:
        if key not in {"metadata.name", "metadata.namespace", *_FIELDS.get(resource.kind, ())}:
            raise StatusError(400, f"field label not supported: {key}")

    def selects(obj):
        metadata = obj["metadata"]
        return (
            namespace in (None, metadata.get("namespace"))
            and all(_holds(term, metadata.get("labels", {}).get(term[1])) for term in by_label)
            and all(_holds(term, _field(obj, term[1])) for term in by_field)
        )

    return selects


def _parse(text):
    terms = [_TERM.fullmatch(term) for term in text.split(",") if term]
    if not all(terms):
        raise StatusError(400, f"unable to parse requirement: {text}")
    return [term.groups() for term in terms]


def _holds(term, actual):
    negation, _, operator, wanted = term
    if operator is None:
        return (actual is None) == bool(negation)
    return (actual == wanted) != (operator == "!=")


def _field(obj, path):
    for key in path.split("."):
        obj = (obj or {}).get(key, "")
    return obj

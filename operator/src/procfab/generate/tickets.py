"""The CRD of ApiTicket. It has no status, and is in no category: nobody but the operator may list tickets."""

from procfab.generate.crds import definition
from procfab.model import kinds
from procfab.model.fields import Object, immutable

_ABOUT = "Tells the operator who is using the procfab CLI. The CLI creates one, and it expires within minutes."


def crd() -> Object:
    words = {"type": "array", "items": {"type": "string"}}
    user = {
        "username": {"type": "string", "description": "Who created the ticket. An admission policy checks this."},
        "uid": {"type": "string", "description": "Their UID, checked likewise."},
        "groups": words | {"description": "Their groups, checked likewise."},
        "extra": {"type": "object", "additionalProperties": words, "description": "All else that is known of them."},
    }
    spec = {"type": "object", "description": _ABOUT, "required": ["username"], "properties": user, **immutable("spec")}
    schema = {"type": "object", "description": _ABOUT, "required": ["spec"], "properties": {"spec": spec}}
    return definition(kinds.TICKET, schema, names={})

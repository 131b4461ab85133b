"""The stored objects, and the verbs that change them. A stored object is never changed in place."""

import secrets
import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.apiserver import validation
from tests.support.apiserver.errors import StatusError, conflict, invalid
from tests.support.apiserver.resources import RESOURCES

FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_SET_BY_THE_SERVER = ("creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
_FIRST_STATUS = {"Pod": {"phase": "Pending"}, "PersistentVolumeClaim": {"phase": "Pending"}}
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"


@dataclass(frozen=True)
class Change:
    type: str
    object: dict
    old: dict | None


class Registry:
    def __init__(self, clock):
        self.changes = []  # the one at index n made version n + 1
        self.listeners = []
        self._clock = clock
        self._objects = defaultdict(dict)

    @property
    def version(self):
        return len(self.changes)

    def timestamp(self, later=0):
        return datetime.fromtimestamp(self._clock() + later, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def find(self, kind, namespace, name):
        return self._objects[kind].get((namespace if RESOURCES[kind].is_namespaced else None, name))

    def get(self, kind, namespace, name):
        if found := self.find(kind, namespace, name):
            return found
        raise StatusError(404, f'{RESOURCES[kind]} "{name}" not found')

    def list(self, kind):
        return [obj for _, obj in sorted(self._objects[kind].items())]

    def everything(self):
        return [obj for objects in self._objects.values() for obj in objects.values()]

    def create(self, kind, namespace, body, *, strict=False, dry_run=False):
        resource = RESOURCES[kind]
        metadata = {key: value for key, value in body.get("metadata", {}).items() if key not in _SET_BY_THE_SERVER}
        if "name" not in metadata and "generateName" in metadata:
            metadata["name"] = metadata["generateName"] + secrets.token_hex(3)[:5]
        if resource.is_namespaced and metadata.setdefault("namespace", namespace) != namespace:
            raise StatusError(400, "the namespace of the provided object does not match the namespace of the request")
        metadata |= {"uid": str(uuid.uuid4()), "creationTimestamp": self.timestamp()}
        obj = {key: part for key, part in body.items() if key != "status" or not resource.has_status}
        obj["metadata"] = metadata | ({"generation": 1} if resource.schema else {})
        if kind in _FIRST_STATUS:
            obj["status"] = _FIRST_STATUS[kind]
        if resource.is_namespaced:
            self._admit(resource, obj)
        obj = validation.prepare(resource, obj, None, strict=strict)
        if metadata.get("resourceVersion"):
            raise StatusError(500, "resourceVersion should not be set on objects to be created")
        if self.find(kind, namespace, metadata["name"]):
            raise StatusError(409, f'{resource} "{metadata["name"]}" already exists', "AlreadyExists")
        return obj if dry_run else self.store(obj)

    def update(self, old, body, *, status=False, strict=False, dry_run=False):
        resource, before, given = RESOURCES[old["kind"]], old["metadata"], body.get("metadata", {})
        if given.get("name") != before["name"]:
            raise StatusError(400, "the name of the object does not match the name on the URL")
        if not given.get("resourceVersion") and (resource.schema or resource.kind == "Lease"):
            raise invalid(resource, before["name"], "metadata.resourceVersion: must be specified for an update")
        if given.get("resourceVersion", before["resourceVersion"]) != before["resourceVersion"]:
            raise conflict(resource, before["name"], _MODIFIED)
        kept = {key: before[key] for key in (*_SET_BY_THE_SERVER, "namespace", "resourceVersion") if key in before}
        obj = body | {"metadata": {"uid": before["uid"]} | given | kept}
        if resource.has_status:
            rest, source = (old, obj) if status else (obj, old)
            obj = {key: part for key, part in rest.items() if key != "status"}
            obj |= {"status": source["status"]} if "status" in source else {}
        obj = validation.prepare(resource, obj, old, strict=strict)
        if resource.schema and obj.get("spec") != old.get("spec"):
            obj["metadata"]["generation"] += 1
        return obj if dry_run or obj == old else self.store(obj)

    def delete(self, old, options):
        """Returns the object's last form, and whether it is gone."""
        resource, metadata = RESOURCES[old["kind"]], dict(old["metadata"])
        for field, wanted in options.get("preconditions", {}).items():
            if wanted != metadata[field]:
                raise conflict(resource, metadata["name"], f"the {field} in the precondition ({wanted}) does not match")
        finalizer = FINALIZERS.get(options.get("propagationPolicy"))
        if finalizer and finalizer not in metadata.get("finalizers", ()):
            metadata["finalizers"] = [*metadata.get("finalizers", ()), finalizer]
        grace = min(_grace(old, options), metadata.get("deletionGracePeriodSeconds", float("inf")))
        if not (grace or metadata.get("finalizers") or resource.kind == "Namespace"):
            return self.remove(old), True
        if "deletionTimestamp" not in metadata:
            metadata["deletionTimestamp"] = self.timestamp(grace)
            metadata |= {"generation": metadata["generation"] + 1} if "generation" in metadata else {}
        obj = old | {"metadata": metadata | {"deletionGracePeriodSeconds": grace}}
        return (obj if obj == old else self.store(obj)), False

    def store(self, obj):
        """Writes with no checks. An object that waited only for its finalizers goes with the last of them."""
        metadata = obj["metadata"]
        is_due = metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers")
        if is_due and obj["kind"] != "Namespace":
            return self.remove(obj)
        objects, key = self._objects[obj["kind"]], (metadata.get("namespace"), metadata["name"])
        old, objects[key] = objects.get(key), self._stamped(obj)
        return self._announce(Change("MODIFIED" if old else "ADDED", objects[key], old))

    def remove(self, obj):
        old = self._objects[obj["kind"]].pop((obj["metadata"].get("namespace"), obj["metadata"]["name"]))
        return self._announce(Change("DELETED", self._stamped(old), old))

    def _stamped(self, obj):
        return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.version + 1)}}

    def _announce(self, change):
        self.changes.append(change)
        for listener in list(self.listeners):
            listener(change)
        return change.object

    def _admit(self, resource, obj):
        """The admission plugins NamespaceLifecycle and ServiceAccount."""
        namespace = obj["metadata"]["namespace"]
        forbidden = f'{resource} "{obj["metadata"].get("name")}" is forbidden'
        if "deletionTimestamp" in self.get("Namespace", None, namespace)["metadata"]:
            why = f"unable to create new content in namespace {namespace} because it is being terminated"
            raise StatusError(403, f"{forbidden}: {why}")
        if resource.kind == "Pod":
            account = obj["spec"].get("serviceAccountName", "default")
            if not self.find("ServiceAccount", namespace, account):
                raise StatusError(403, f'{forbidden}: serviceaccount "{account}" not found')


def _grace(obj, options):
    """Only a pod that a node may be running is deleted gracefully."""
    if obj["kind"] != "Pod" or "nodeName" not in obj["spec"] or obj["status"]["phase"] in ("Succeeded", "Failed"):
        return 0
    return options.get("gracePeriodSeconds", obj["spec"].get("terminationGracePeriodSeconds", 30))

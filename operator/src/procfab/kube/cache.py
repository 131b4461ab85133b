"""The last known form of every watched object.

Watches, lists and the replies to the operator's own writes all land here, in any order. An older form never replaces a
newer one, and a deleted object never comes back. So once the first lists are in, what is absent here is gone.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from procfab.kube import inputs
from procfab.model import kinds
from procfab.model.fields import Object
from procfab.model.kinds import Kind

Listener = Callable[[Kind, Object | None, Object | None], None]

_REMEMBER_DELETED = 600.0  # longer than any reply or event can be under way
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def version_of(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def place_of(obj: Object) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Cache:
    def __init__(self) -> None:
        self.listeners: list[Listener] = []  # given the kind, the old form and the new
        self.had_gap = asyncio.Event()  # a watch has started afresh, so something here may have been deleted
        self._objects: dict[Kind, dict[str, dict[str, Object]]] = defaultdict(dict)
        self._deleted: dict[str, float] = {}

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._objects[kind].get(namespace, {}).get(name)

    def living(self, kind: Kind, namespace: str, name: str) -> Object | None:
        """An object that is being deleted counts as deleted."""
        obj = self.get(kind, namespace, name)
        return None if obj is None or obj["metadata"].get("deletionTimestamp") else obj

    def all(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        spaces = self._objects[kind]
        chosen: Iterable[dict[str, Object]] = spaces.values() if namespace is None else [spaces.get(namespace, {})]
        return [obj for objects in chosen for obj in objects.values()]

    def put(self, kind: Kind, obj: Object) -> None:
        namespace, name = place_of(obj)
        old = self.get(kind, namespace, name)
        if obj["metadata"]["uid"] in self._deleted or (old and version_of(old) >= version_of(obj)):
            return
        new = self._objects[kind].setdefault(namespace, {})[name] = _trimmed(kind, obj)
        self._tell(kind, old, new)

    def drop(self, kind: Kind, obj: Object) -> None:
        namespace, name = place_of(obj)
        self._deleted[obj["metadata"]["uid"]] = time.monotonic()
        old = self.get(kind, namespace, name)
        if old and old["metadata"]["uid"] == obj["metadata"]["uid"]:
            del self._objects[kind][namespace][name]
            if not self._objects[kind][namespace]:
                del self._objects[kind][namespace]
            self._tell(kind, old, None)

    def prune(self, kind: Kind, namespace: str | None, listed: set[str], as_of: int) -> None:
        """Drops what a list did not find: a deletion during a gap in the watch brings no event."""
        for obj in self.all(kind, namespace):
            if obj["metadata"]["uid"] not in listed and version_of(obj) <= as_of:
                self.drop(kind, obj)
        horizon = time.monotonic() - _REMEMBER_DELETED
        self._deleted = {uid: at for uid, at in self._deleted.items() if at > horizon}

    def _tell(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        for listener in self.listeners:
            listener(kind, old, new)


def _trimmed(kind: Kind, obj: Object) -> Object:
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != _LAST_APPLIED}
    spec = obj.get("spec", {})
    if kind is kinds.POD:
        spec = {"containers": [{"name": c["name"], "resources": c.get("resources", {})} for c in spec["containers"]]}
    kept = {"metadata": metadata, "spec": spec, "status": obj.get("status", {})}
    return kept | inputs.trim(obj) if spec and kind in (kinds.PROCESS, kinds.MESSAGE) else kept

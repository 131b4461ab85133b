"""The garbage collector, and the controllers of namespaces and of their default ServiceAccounts."""

import asyncio

from tests.support.apiserver.registry import FINALIZERS

_LAG = 0.05  # so that others can act between a deletion and what follows from it


async def run(registry):
    changed = asyncio.Event()
    registry.listeners.append(lambda _: changed.set())
    while True:
        changed.clear()
        _tend_namespaces(registry)
        _collect_garbage(registry)
        await changed.wait()
        await asyncio.sleep(_LAG)


def _tend_namespaces(registry):
    for namespace in registry.list("Namespace"):
        name = namespace["metadata"]["name"]
        if "deletionTimestamp" not in namespace["metadata"]:
            if not registry.find("ServiceAccount", name, "default"):
                registry.create("ServiceAccount", name, {"metadata": {"name": "default"}})
        elif contents := [obj for obj in registry.everything() if obj["metadata"].get("namespace") == name]:
            for obj in contents:
                registry.delete(obj, {})
        else:
            registry.remove(namespace)


def _collect_garbage(registry):
    """Takes each object one step. Whatever that changes brings another round."""
    objects = {obj["metadata"]["uid"]: obj for obj in registry.everything()}
    owning = {reference["uid"] for obj in objects.values() for reference in _references(obj)}
    blocked = {r["uid"] for obj in objects.values() for r in _references(obj) if r.get("blockOwnerDeletion")}

    def state_of(reference, dependent):
        owner = objects.get(reference["uid"])
        if not owner or owner["metadata"].get("namespace") not in (None, dependent["metadata"].get("namespace")):
            return "Gone"
        return _policy(owner) or "Living"

    for uid, obj in objects.items():
        states = [state_of(reference, obj) for reference in _references(obj)]
        living = [reference for reference, state in zip(_references(obj), states, strict=True) if state == "Living"]
        if len(living) < len(states) and (living or "Orphan" in states):
            _set_metadata(registry, obj, "ownerReferences", living)
        elif states and not living and "deletionTimestamp" not in obj["metadata"]:
            is_awaited = "Foreground" in states and uid in owning
            registry.delete(obj, {"propagationPolicy": "Foreground" if is_awaited else "Background"})
        elif (policy := _policy(obj)) and uid not in (owning if policy == "Orphan" else blocked):
            rest = [each for each in obj["metadata"]["finalizers"] if each != FINALIZERS[policy]]
            _set_metadata(registry, obj, "finalizers", rest)


def _references(obj):
    return obj["metadata"].get("ownerReferences", ())


def _policy(obj):
    """How an object that waits for the garbage collector is being deleted."""
    finalizers = obj["metadata"].get("finalizers", ()) if "deletionTimestamp" in obj["metadata"] else ()
    return next((policy for policy, finalizer in FINALIZERS.items() if finalizer in finalizers), None)


def _set_metadata(registry, obj, field, values):
    metadata = {key: value for key, value in obj["metadata"].items() if key != field}
    registry.store(obj | {"metadata": metadata | ({field: values} if values else {})})

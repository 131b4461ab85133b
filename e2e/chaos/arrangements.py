"""The two ways to run the operator. Each puts the release back as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from e2e.chaos import node
from e2e.chaos.workload import RULES
from e2e.harness import Api, Release, kubectl
from e2e.harness.database import on_postgres
from e2e.harness.release import NAMESPACE

_CEILING = {"kubernetes": RULES}
_VOLUME = "procfab-small"


@contextmanager
def sqlite(api: Api) -> Iterator[int]:
    """One replica, with its store on a volume that is small enough to fill. Yields the number of replicas."""
    with ExitStack() as stack:
        path = node.do("small-volume", "make")
        stack.callback(node.do, "small-volume", "remove")
        _remove_volume()  # of a run that was killed
        stack.callback(_remove_volume)
        size, access = {"storage": "256Mi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        place = {"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}}}
        api.create("PersistentVolume", _VOLUME, spec=access | place | {"capacity": size})
        claim = access | {"volumeName": _VOLUME, "resources": {"requests": size}}
        api.create("PersistentVolumeClaim", _VOLUME, NAMESPACE, spec=claim)
        stack.enter_context(Release(api).configured(store={"existingClaim": _VOLUME}, ceiling=_CEILING))
        yield 1


@contextmanager
def postgresql(api: Api) -> Iterator[int]:
    with on_postgres(api, replicas=3, ceiling=_CEILING):
        yield 3


def _remove_volume() -> None:
    kubectl("-n", NAMESPACE, "delete", f"pvc/{_VOLUME}", f"pv/{_VOLUME}", "--ignore-not-found", "--timeout=60s")


ARRANGEMENTS = {"sqlite": sqlite, "postgresql": postgresql}

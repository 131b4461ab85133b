"""A pod that the store does not know is deleted, and one that cannot be holds up nothing else."""

from e2e.harness import eventually
from procfab.kernel.maintenance import retention
from procfab.model.names import MANAGED_BY_LABEL, MANAGER
from tests.support.apiserver import StatusError


def test_a_stray_pod_that_cannot_be_deleted_stops_neither_the_purge_nor_the_next_deletion(cluster, ns, monkeypatch):
    def protect(request):
        if (request.verb, request.name) == ("delete", "first"):
            raise StatusError(403, "a policy protects it")

    server, purges, purge = cluster.server, [], retention.purge
    server.interceptors.append(protect)
    monkeypatch.setattr(retention, "purge", lambda kernel: purges.append(kernel) or purge(kernel))
    with cluster.release.stopped():
        for name in ("first", "second"):
            server.add("ServiceAccount", ns.name, name)
            spec = {"serviceAccountName": name, "containers": [{"name": "other", "image": "other"}]}
            server.add("Pod", ns.name, name, {"labels": {MANAGED_BY_LABEL: MANAGER}}, spec=spec)

    eventually(lambda: len(purges) >= 3, "purges", patience=45)

    assert [pod["metadata"]["name"] for pod in ns.list("Pod")] == ["first"]

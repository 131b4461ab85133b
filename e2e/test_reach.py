"""Rights outside a contract's namespace. In development, `e2e-trusted` may get ConfigMaps and Nodes anywhere."""

import secrets

import pytest

from e2e.harness import HOLD, Namespace, eventually
from e2e.harness.api import collection

GET = """
    from procfab_worker import KubeError

    async def on_input(ctx, paths):
        async def status(path):
            try:
                return await ctx.kube("GET", f"/api/v1/{path}") and 200
            except KubeError as error:
                return error.status

        statuses = [await status(path) for path in paths]
        await hold(ctx)
        return statuses
"""


@pytest.fixture
def trusted(api):
    with Namespace(api, standing="e2e-trusted") as namespace:
        yield namespace


def reader(home, resource, *namespaces, script=HOLD):
    rule = {"apiGroups": [""], "resources": [resource], "verbs": ["get"], "namespaces": namespaces}
    return home.contract(f"reader-{secrets.token_hex(4)}", script, capabilities={"kubernetes": [rule]})


def bound(api, contract):
    """The kinds of all that is bound for a contract, anywhere."""
    query = f"?labelSelector=procfab.dev/contract={contract.name}"
    kinds = ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
    return [kind for kind in kinds for _ in api.call("GET", collection(kind) + query)["items"]]


def test_a_rule_holds_in_the_namespaces_that_it_names_alone_and_ends_with_its_pod(ns, trusted):
    ns.create("ConfigMap", "settings")
    contract = reader(trusted, "configmaps", ns.name, script=GET)
    process = contract.run([f"namespaces/{name}/configmaps/settings" for name in (ns.name, trusted.name, "default")])
    pod = process.held()
    user = pod.user
    assert bound(ns.api, contract) == ["Role", "RoleBinding"]

    pod.release()

    assert process.result() == [200, 403, 403]
    assert "RoleBinding" not in bound(ns.api, contract)  # before the status said so
    eventually(lambda: not ns.allows(user, "get", "configmaps") and not bound(ns.api, contract), "the rights to go")


def test_a_rule_for_the_whole_cluster_covers_cluster_scoped_resources_and_ends_at_a_deletion(api, trusted):
    node = api.call("GET", "/api/v1/nodes")["items"][0]["metadata"]["name"]
    contract = reader(trusted, "nodes", "*", script=GET)
    finished, deleted = contract.run([f"nodes/{node}", "nodes"]), contract.run([])
    deleted.held()
    finished.held().release()
    assert finished.result() == [200, 403]
    eventually(lambda: bound(api, contract) == ["ClusterRole", "ClusterRoleBinding"], "one pod's rights to be left")

    deleted.delete()

    eventually(lambda: not bound(api, contract), "the rights to go")


def test_the_operator_cannot_delete_a_binding_that_it_did_not_make(ns, release):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    ns.create("RoleBinding", "theirs", roleRef=reference)

    with pytest.raises(AssertionError, match="changes and deletes only objects labelled"):
        ns.kubectl("delete", "rolebinding", "theirs", "--as", release.user, "--wait=false")

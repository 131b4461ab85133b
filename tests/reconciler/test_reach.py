"""Rights outside a contract's namespace."""

import secrets

import pytest

from e2e.harness import HOLD, eventually
from tests.support.simulation import Namespace


@pytest.fixture
def trusted(api, release):
    """A namespace that may get ConfigMaps anywhere."""
    api.create("Namespace", "trusted")
    rule = {"namespaces": ["*"], "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    release.upgrade(ceiling={"namespaces": {"trusted": {"kubernetes": [rule]}}})
    return Namespace(api, standing="trusted")


def reader(home, resource, *namespaces, script=HOLD):
    rule = {"apiGroups": [""], "resources": [resource], "verbs": ["get"], "namespaces": namespaces}
    return home.contract(f"reader-{secrets.token_hex(4)}", script, capabilities={"kubernetes": [rule]})


@pytest.mark.parametrize(("target", "words"), [("shop", 'in namespace "shop"'), ("*", "in the whole cluster")])
def test_what_one_namespace_is_granted_is_above_the_ceiling_of_another(ns, trusted, target, words):
    assert f"get configmaps {words}" in reader(ns, "configmaps", target).verdict("AboveCeiling")["message"]


def test_a_process_waits_for_a_target_namespace_that_does_not_exist(ns, trusted):
    late = f"{ns.name}-late"
    process = reader(trusted, "configmaps", late).run()
    assert f'namespace "{late}" does not exist' in process.reaches("Pending", "ContractNotReady")["message"]

    ns.api.create("Namespace", late)

    process.held()


def test_the_sweep_removes_the_rights_of_pods_that_the_store_does_not_know_and_no_others(ns, trusted):
    contract = reader(trusted, "configmaps", ns.name)
    user = contract.run().held().user
    (role,), (binding,) = ns.list("Role"), ns.list("RoleBinding")
    marks = {key: role["metadata"][key] for key in ("labels", "ownerReferences")}
    unknown, of_another_release = "procfab:deleted-namespace:lost-pod", "procfab:elsewhere:pod"
    rights = {"roleRef": binding["roleRef"], "subjects": [{"kind": "User", "name": "nobody"}]}
    ns.create("RoleBinding", of_another_release, metadata={"labels": marks["labels"]}, **rights)

    left = [
        ns.create("Role", unknown, metadata=marks, rules=role["rules"]),
        ns.create("RoleBinding", unknown, metadata=marks, **rights),
    ]

    eventually(lambda: not any(map(ns.api.find, left)), "the sweep")
    assert len(ns.list("RoleBinding")) == 2
    assert ns.allows(user, "get", "configmaps")

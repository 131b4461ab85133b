"""A contract gets no rights above the ceiling."""

import pytest

READ_CONFIG = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}


@pytest.mark.parametrize(
    ("verb", "resource"),
    [("get", "secrets"), ("create", "pods"), ("*", "configmaps")],
    ids=["above-the-ceiling", "held-by-the-operator-alone", "wildcard"],
)
def test_rights_above_the_ceiling_are_never_bound(ns, verb, resource):
    bindings = ns.record("RoleBinding")
    rule = {"apiGroups": [""], "resources": [resource], "verbs": [verb]}
    contract = ns.contract("greedy", capabilities={"kubernetes": [rule]})
    process = contract.run("ran")

    ready = contract.verdict("AboveCeiling")

    assert ready["status"] == "False"
    assert resource in ready["message"] and "ceiling" in ready["message"]
    process.reaches("Pending", "ContractNotReady")
    assert bindings.names() == ns.pod_history.names() == set()
    contract.edit(capabilities={"kubernetes": [READ_CONFIG]})
    assert process.result() == "ran"

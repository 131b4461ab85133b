"""What the workers' NetworkPolicies select and allow."""

import pytest

from e2e.harness import HOLD, eventually
from e2e.harness.api import collection
from e2e.harness.traffic import Party, may_send

FIRST, SECOND = Party("203.0.113.1"), Party("203.0.113.129")


@pytest.fixture
def ceiling(release):
    release.upgrade(ceiling=https_to("203.0.113.0/24"))


def https_to(cidr):
    return {"egress": [{"to": [{"ipBlock": {"cidr": cidr}}], "ports": [{"port": 443}]}]}


def test_each_pod_keeps_the_egress_of_its_own_version_from_before_its_start_to_its_end(ns, ceiling):
    history = ns.record("NetworkPolicy")
    contract = ns.contract("caller", HOLD, capabilities=https_to("203.0.113.0/25"))
    old = contract.run().held()
    contract.edit(capabilities=https_to("203.0.113.128/25"))
    contract.verdict()
    new = contract.run().held()

    def reached(pod):
        policies, worker = ns.list("NetworkPolicy"), Party.of(pod.get())
        return [(to, port) for to in (FIRST, SECOND) for port in (80, 443) if may_send(policies, worker, to, port)]

    assert (reached(old), reached(new)) == ([(FIRST, 443)], [(SECOND, 443)])
    # One counter orders the writes of both kinds.
    closing, *openings = (int(policy["metadata"]["resourceVersion"]) for policy in history.versions())
    pods = ns.pod_history.changes()
    births = [int(change["object"]["metadata"]["resourceVersion"]) for change in pods if change["type"] == "ADDED"]
    assert closing < openings[0] < births[0] < openings[1] < births[1]

    contract.delete()
    old.release()

    eventually(lambda: len(ns.list("NetworkPolicy")) == 2, "the old version's policy to go")
    assert reached(new) == [(SECOND, 443)]
    assert [change["type"] for change in history.changes()].count("MODIFIED") == 0
    new.release()
    eventually(lambda: not ns.list("NetworkPolicy"), "the last policies to go")


def test_a_policy_that_was_opened_by_hand_is_closed_again(ns):
    worker = Party.of(ns.contract("plain", HOLD).run().held().get())
    path = f"{collection('NetworkPolicy', ns.name)}/procfab-workers"

    assert may_send([ns.api.call("PATCH", path, {"spec": {"egress": [{}]}})], worker, FIRST, 443)

    eventually(lambda: not may_send(ns.list("NetworkPolicy"), worker, FIRST, 443), "the policy to be put back")


def test_egress_that_is_above_the_ceiling_or_malformed_is_named(ns, ceiling):
    wide = ns.contract("wide", capabilities=https_to("203.0.112.0/23"))
    crooked = ns.contract("crooked", capabilities=https_to("203.0.113.7/24"))

    assert "reach 203.0.112.0/23 on TCP port 443" in wide.verdict("AboveCeiling")["message"]
    assert "egress[0].to[0].ipBlock: 203.0.113.7/24 has host bits" in crooked.verdict("InvalidContract")["message"]

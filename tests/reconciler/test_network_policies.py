"""What the workers' NetworkPolicies select and allow."""

from e2e.harness import HOLD, eventually
from e2e.harness.api import collection
from e2e.harness.traffic import Party, may_send

FIRST = Party("203.0.113.1")


def https_to(cidr):
    return {"egress": [{"to": [{"ipBlock": {"cidr": cidr}}], "ports": [{"port": 443}]}]}


def test_a_policy_that_was_opened_by_hand_is_closed_again(ns):
    worker = Party.of(ns.contract("plain", HOLD).run().held().get())
    path = f"{collection('NetworkPolicy', ns.name)}/procfab-workers"

    assert may_send([ns.api.call("PATCH", path, {"spec": {"egress": [{}]}})], worker, FIRST, 443)

    eventually(lambda: not may_send(ns.list("NetworkPolicy"), worker, FIRST, 443), "the policy to be put back")


def test_egress_that_is_above_the_ceiling_or_malformed_is_named(ns, release):
    release.upgrade(ceiling=https_to("203.0.113.0/24"))
    wide = ns.contract("wide", capabilities=https_to("203.0.112.0/23"))
    crooked = ns.contract("crooked", capabilities=https_to("203.0.113.7/24"))

    assert "reach 203.0.112.0/23 on TCP port 443" in wide.verdict("AboveCeiling")["message"]
    assert "egress[0].to[0].ipBlock: 203.0.113.7/24 has host bits" in crooked.verdict("InvalidContract")["message"]

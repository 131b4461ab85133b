"""Work survives the operator, and nothing runs twice."""

import pytest

from e2e.harness import HOLD

pytestmark = pytest.mark.disruptive


def test_turns_go_on_whether_their_pods_outlive_the_operator_or_are_lost_meanwhile(ns, release):
    contract = ns.contract("slow", HOLD)
    survivor, victim, deleted = contract.run("survivor"), contract.run("victim"), contract.run("deleted")
    survivor_pod, victim_pod, orphaned_pod = survivor.held(), victim.held(), deleted.held()

    with release.stopped():
        survivor_pod.release()
        victim_pod.kill()
        deleted.delete(propagationPolicy="Orphan")

    victim.held(after=victim_pod).release()
    assert (survivor.result(), victim.result()) == ("survivor", "victim")
    assert survivor.status["attempts"] == victim.status["attempts"] == 1
    assert ns.pod_history.names(process=survivor.name) == {survivor_pod.name}
    orphaned_pod.gone()

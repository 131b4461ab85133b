"""What a watch does not bring."""

import time

import pytest

from e2e.harness import HOLD, eventually
from procfab.kube.watching import CannotWatch


def test_a_deletion_in_a_gap_is_found_once_the_watch_is_back(cluster, ns):
    contract = ns.contract("slow", HOLD)
    kept, deleted = contract.run("kept"), contract.run()
    kept_pod, pod = kept.held(), deleted.held()
    time.sleep(10)  # past the lists that follow the first gap, the one before the watch began

    # Orphaned, or the garbage collector would tell of it through the pod.
    cluster.server.put("Pod", ns.name, pod.name, metadata=pod.get()["metadata"] | {"ownerReferences": []})
    cluster.server.discard("AgentProcess", ns.name, deleted.name)
    cluster.server.compact()

    eventually(lambda: not pod.exists(), "its pod to go before the next periodic list", patience=20)
    kept_pod.release()
    assert kept.result() == "kept"


def test_an_operator_does_not_go_on_without_a_kind_that_a_starting_api_server_left_out(cluster, release):
    release.stop()
    cluster.server.undiscovered.add("AgentMessage")

    with pytest.RaisesGroup(pytest.RaisesExc(CannotWatch, match="does not list agentmessages;")):
        release.start()

    cluster.server.undiscovered.clear()
    release.start()

"""When a pod cannot start, the status says why."""

from e2e.harness import eventually
from e2e.harness.admission import REFUSAL
from tests.support.simulation import refuse


def test_a_pod_that_has_not_started_by_the_start_timeout_fails_the_process(ns):
    process = ns.contract("unstartable", worker={"image": "localhost/absent:1", "startTimeout": "15s"}).run()

    assert "localhost/absent" in process.reaches("Failed", "StartFailed")["message"]
    process.loses_its_pod()


def test_a_refusal_by_admission_is_quoted_and_leaves_no_litter(ns):
    refusal = refuse(ns, "CREATE", "pods")
    process = ns.contract("echo").run("at last")

    assert REFUSAL in process.reaches("Pending", "PodRefused")["message"]
    refusal.lift()

    assert process.result() == "at last"
    assert process.status["attempts"] == 1
    eventually(lambda: len(ns.list("ServiceAccount")) == 1, "only the default ServiceAccount to be left")

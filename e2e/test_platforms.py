"""Values for other platforms, as far as this cluster can stand for those. Each test disturbs the release."""

import pytest

from e2e.harness import kubectl
from e2e.harness.api import collection
from e2e.harness.callers import Cli
from e2e.harness.doctor import WORKER, examine
from e2e.harness.programs import run
from e2e.harness.release import NAMESPACE

pytestmark = pytest.mark.disruptive

NOWHERE = [{"to": [{"ipBlock": {"cidr": "203.0.113.1/32"}}]}]


@pytest.mark.slow
def test_other_ports_no_fixed_user_and_defaults_for_workers(ns, release):
    values = {
        "platform": {"openshift": True, "istio": True},
        "ports": {"api": 10250, "worker": 9081, "metrics": 9091},
        "service": {"ports": {"api": 8080, "worker": 80}},
        "podSecurityContext": {"fsGroup": 65532},  # as OpenShift would add
        "commonLabels": {"team": "platform"},
        "worker": {"labels": {"team": "agents"}, "serviceAccount": {"annotations": {"example.com/role": "reader"}}},
    }
    accounts = ns.record("ServiceAccount")
    with release.configured(**values):
        findings = examine(Cli(ns), "--no-model-calls")

    assert {findings[check]["verdict"] for check in ("API path", *WORKER)} == {"ok"}
    pod, account = ns.pod_history.versions()[-1], accounts.versions()[-1]["metadata"]
    assert not pod["spec"]["securityContext"].keys() & {"runAsUser", "runAsGroup", "fsGroup"}
    assert (account["labels"]["team"], account["annotations"]) == ("agents", {"example.com/role": "reader"})


@pytest.mark.slow
def test_an_upgrade_on_gke_keeps_everyone_only_if_the_release_had_them(api, release):
    def groups():
        binding = api.find(f"{collection('RoleBinding', NAMESPACE)}/procfab-cli") or {"subjects": []}
        return [subject["name"] for subject in binding["subjects"]]

    with release.configured(platform={"gke": True}):
        assert groups() == ["system:authenticated"]
        assert "WARNING" in run("helm", "get", "notes", "procfab", "--namespace", NAMESPACE)

        kubectl("-n", NAMESPACE, "delete", "rolebinding", "procfab-cli")  # as a fresh install leaves it
        release.upgrade(logLevel="info")
        assert groups() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "check", "words"),
    [
        ({"network": {"dns": NOWHERE}}, "worker to DNS", "DNS gives no address for procfab.procfab-system.svc"),
        ({"network": {"apiServer": NOWHERE}}, "worker to API server", "timed out"),
        ({"worker": {"image": {"tag": "missing", "pullPolicy": "Never"}}}, "probe worker", "ErrImageNeverPull"),
        ({"store": {"maintenance": True}}, "API path", "does not answer"),
    ],
    ids=["dns", "api-server", "image", "maintenance"],
)
def test_the_doctor_names_a_fault_of_the_release(ns, release, values, check, words):
    with release.configured(**values):
        finding = examine(Cli(ns), "--no-model-calls", "--timeout", "30s")[check]

    assert finding["verdict"] == "FAULT" and words in finding["detail"]


@pytest.mark.slow
def test_a_worker_that_the_network_stops_says_so_and_goes_on_once_it_is_let_through(ns):
    operator = {"matchLabels": {"app.kubernetes.io/name": "procfab"}}
    path = ns.api.create("NetworkPolicy", "closed", NAMESPACE, spec={"podSelector": operator})
    try:
        process = ns.contract("echo").run("late")
        message = process.reaches("Pending", "OperatorUnreachable")["message"]
    finally:
        ns.api.call("DELETE", path)

    assert "DNS works, but not the network: cannot connect to procfab.procfab-system.svc:8081: timed out" in message
    assert process.result() == "late"

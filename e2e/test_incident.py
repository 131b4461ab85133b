"""`examples/incident`, from the alert to a healthy Deployment."""

import json
import os

import pytest

from e2e.harness import ROOT, Contract, Namespace, Process, eventually, kubectl
from e2e.harness.callers import Application, Cli, grant, token_for

EXAMPLE = ROOT / "examples/incident"
DEPLOYMENT = "/apis/apps/v1/namespaces/shop/deployments/checkout"


@pytest.fixture
def ns(api):
    def clear():
        kubectl("delete", "-f", EXAMPLE / "agents.yaml", "-f", EXAMPLE / "shop.yaml", "--ignore-not-found")
        kubectl("delete", "aproc", "--all", "--namespace", "incident-response")

    clear()
    with Namespace(api, standing="incident-response") as namespace:
        namespace.cleanup.callback(clear)
        yield namespace


@pytest.fixture
def shop(api, ns):
    with Namespace(api, standing="shop") as namespace:
        yield namespace


def break_checkout(shop):
    workload = (EXAMPLE / "shop.yaml").read_text().replace("python:3.12-slim", os.environ["PROCFAB_WORKER_IMAGE"])
    kubectl("apply", "-f", "-", stdin=workload)
    shop.kubectl("rollout", "status", "deployment/checkout", "--timeout=90s")
    shop.kubectl("set", "env", "deployment/checkout", "WORKERS=auto")

    def has_crashed():
        pods = [pod for pod in shop.list("Pod") if pod["spec"]["containers"][0]["env"][0]["value"] == "auto"]
        return any(each["restartCount"] for pod in pods for each in pod["status"].get("containerStatuses", ()))

    eventually(has_crashed, "the new pod to crash")


def rights(history):
    """The rules that each contract's pods have ever held."""
    made = [role for role in history.versions() if "procfab.dev/contract" in role["metadata"]["labels"]]
    return {role["metadata"]["labels"]["procfab.dev/contract"]: role["rules"] for role in made}


@pytest.mark.slow
def test_an_alert_leads_to_a_reviewed_diagnosis_and_an_approved_fix(ns, shop, api_address):
    kubectl("apply", "-f", EXAMPLE / "agents.yaml")
    roles_in_shop, roles_at_home = shop.record("Role"), ns.record("Role")
    break_checkout(shop)
    Contract(ns, "incident").verdict()
    grant(ns, {"kind": "User", "name": "oncall@example.com"}, "approver")
    app, oncall = Application(ns, api_address, "viewer"), Cli(ns, "--as", "oncall@example.com")
    alertmanager = {"Authorization": f"Bearer {token_for(ns, 'alertmanager', 'procfab')}"}

    alert = (EXAMPLE / "alert.json").read_bytes()
    assert app.post("contracts/incident/runs?name=checkout-down", alert, **alertmanager).status == 202

    incident = Process(ns, "checkout-down")
    eventually(lambda: app.get("decisions").json["items"] or "finishedAt" in incident.status, "the fix to be proposed")
    (decision,) = oncall.json("approvals")
    fix = Process(ns, decision["process"])
    assert "fatal: WORKERS must be a number, not 'auto'" in json.dumps(decision["subject"])
    (reviewer,) = ns.list("AgentProcess", root=incident.name, contract="review-diagnosis")
    assert (reviewer["spec"]["type"], Process(ns, reviewer["metadata"]["name"]).result()) == (
        "Reviewer",
        {"verdict": "approve"},
    )

    eventually(lambda: not ns.list("Pod"), "every worker pod to go", patience=50)  # sooner than any idleTimeout
    assert (incident.status["phase"], fix.status["phase"]) == ("Hibernating", "Pending")
    assert rights(roles_in_shop).keys() == {"read-logs", "read-rollout"}
    assert {verb for rules in rights(roles_in_shop).values() for r in rules for verb in r["verbs"]} == {"get", "list"}
    assert not ns.pod_history.names(process=fix.name)
    assert "availableReplicas" not in ns.api.call("GET", DEPLOYMENT)["status"]
    assert app.post(f"processes/{fix.name}/approve", **alertmanager).status == 403

    oncall("approve", fix.name)

    result = incident.result()
    assert result["outcome"] == "healthy"
    assert result["diagnosis"]["cause"] == "the last rollout changed WORKERS from 4 to auto"
    assert ns.api.call("GET", DEPLOYMENT)["status"]["availableReplicas"] == 1
    only = {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["checkout"], "verbs": ["patch"]}
    assert rights(roles_in_shop)["patch-checkout"] == [only]
    assert rights(roles_at_home) == {}
    assert "approved by oncall@example.com" in app.get(f"processes/{fix.name}/journal").text
    eventually(lambda: not shop.list("RoleBinding", namespace=ns.name), "the rights in shop to go")

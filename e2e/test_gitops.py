"""Manifests may be applied any number of times, and GitOps tools read their health correctly."""

import shutil

import pytest
import yaml

from e2e.harness import ROOT, Contract, Message, Process, kubectl
from e2e.harness.programs import run
from e2e.harness.release import NAMESPACE
from tests.support.argocd import health

MANIFESTS = """
apiVersion: procfab.dev/v1alpha1
kind: TaskContract
metadata: {name: greet}
spec:
  task: Greet.
  worker:
    script: |
      async def on_input(ctx, input):
          return f"hello {input['name']}"
---
apiVersion: procfab.dev/v1alpha1
kind: AgentProcess
metadata: {name: greeter}
spec: {contract: greet, type: Scoped}
---
apiVersion: procfab.dev/v1alpha1
kind: AgentMessage
metadata: {name: first}
spec: {process: greeter, input: {name: Ada}}
"""


@pytest.mark.parametrize("side", ["--server-side=false", "--server-side=true"])
def test_applying_the_same_manifests_again_changes_nothing(ns, side):
    objects = [Contract(ns, "greet"), Process(ns, "greeter"), Message(ns, "first")]
    ns.kubectl("apply", side, "-f", "-", stdin=MANIFESTS)
    assert objects[1].result() == objects[2].result() == "hello Ada"
    objects[1].loses_its_pod()
    before = [each.get() for each in objects]

    ns.kubectl("apply", side, "-f", "-", stdin=MANIFESTS)

    assert ns.kubectl("diff", side, "-f", "-", stdin=MANIFESTS) == ""
    # A whole run of something else gives the operator time to react, if it were going to.
    assert ns.contract("echo").run("later").result() == "later"
    assert [each.get() for each in objects] == before
    assert len(ns.pod_history.names(process="greeter")) == 1


@pytest.mark.parametrize(
    ("spec", "phase", "in_argo"),
    [
        ({"input": {"name": "Ada"}}, "Succeeded", "Healthy"),
        ({"input": {}}, "Failed", "Degraded"),
        ({"type": "Scoped", "resident": True}, "Idle", "Healthy"),
    ],
    ids=["succeeded", "failed", "idle"],
)
@pytest.mark.slow
def test_helm_waits_for_a_process_and_argo_cd_agrees(ns, tmp_path, spec, phase, in_argo):
    contract, process, _ = yaml.safe_load_all(MANIFESTS)
    process["spec"] = {"contract": "greet"} | spec
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: task, version: 1.0.0}")
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/task.yaml").write_text(yaml.safe_dump_all([contract, process]))
    install = ["helm", "install", "task", tmp_path, "--namespace", ns.name, "--wait", "--timeout=90s"]

    if phase == "Failed":
        with pytest.raises(AssertionError, match=r"greeter.*Failed") as failure:
            run(*install)
        assert "deadline exceeded" not in str(failure.value)
    else:
        run(*install)

    greeter = Process(ns, "greeter").get()
    assert (greeter["status"]["phase"], health(greeter)[0]) == (phase, in_argo)
    assert health(Contract(ns, "greet").get())[0] == "Healthy"


@pytest.mark.slow
def test_the_kustomize_example_runs_once_for_each_input(ns, tmp_path):
    folder = shutil.copytree(ROOT / "examples/gitops", tmp_path / "gitops")

    def apply():
        ns.kubectl("apply", "--server-side", "-k", folder)
        processes = [Process(ns, each["metadata"]["name"]) for each in ns.list("AgentProcess")]
        return sorted(process.result() for process in processes)

    assert apply() == apply() == ["Notes for v1.4.0"]
    kustomization = folder / "kustomization.yaml"
    kustomization.write_text(kustomization.read_text().replace("v1.4.0", "v1.5.0"))
    assert apply() == ["Notes for v1.4.0", "Notes for v1.5.0"]
    assert ns.kubectl("diff", "--server-side", "-k", folder) == ""


def test_a_renamed_task_finds_its_references_and_only_server_side_apply_keeps_its_nulls(ns, tmp_path):
    contract, process, _ = yaml.safe_load_all(MANIFESTS)
    amount = {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}  # pydantic's Decimal
    contract["spec"] |= {
        "context": {
            "documents": [{"name": "tone", "configMapKeyRef": {"name": "tone", "key": "text"}}],
            "inputSchema": {"properties": {"amount": amount}},
        },
        "worker": {"script": "def on_input(ctx, input): return [ctx.documents['tone'], input]"},
    }
    input = {"amount": "12.50", "owner": None, "rows": [None, {"cell": None}]}
    process["spec"] = {"contract": "greet", "input": input}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump_all([contract, process]))
    shutil.copytree(ROOT / "kustomize", tmp_path / "procfab")
    kustomization = {"resources": ["task.yaml"], "components": ["procfab"]}
    kustomization |= {"configMapGenerator": [{"name": "tone", "literals": ["text=Dry."]}]}

    for prefix, side in (("server-", "--server-side=true"), ("client-", "--server-side=false")):
        (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization | {"namePrefix": prefix}))
        ns.kubectl("apply", side, "-k", tmp_path)

    assert Process(ns, "server-greeter").result() == ["Dry.", input]
    assert Process(ns, "client-greeter").result() == ["Dry.", {"amount": "12.50", "rows": [None, {}]}]
    ns.process("no-amount", "server-greet", input={"amount": "."}).reaches("Failed", "InvalidInput")


def drift(wanted, live, path=""):
    """The fields of a manifest that the cluster holds in another form, as Argo CD would compare them."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return [each for key in wanted for each in drift(wanted[key], live.get(key), f"{path}.{key}")]
    if isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        return [each for pair in zip(wanted, live, strict=True) for each in drift(*pair, f"{path}[]")]
    return [] if wanted == live or not (wanted or live) else [f"{path}: {wanted!r} became {live!r}"]


def test_the_installed_chart_has_not_drifted():
    manifest = run("helm", "get", "manifest", "procfab", "--namespace", NAMESPACE)
    wanted = [each for each in yaml.load_all(manifest, yaml.CSafeLoader) if each]
    live = yaml.load(kubectl("get", "-o", "json", "-f", "-", stdin=manifest), yaml.CSafeLoader)["items"]
    assert [each for one, other in zip(wanted, live, strict=True) for each in drift(one, other, one["kind"])] == []

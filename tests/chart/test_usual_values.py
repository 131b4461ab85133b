"""The values that every chart has, as far as the operator's pod and the workers'."""

import shutil

import pytest

from procfab.kube import manifests
from procfab.model import kinds
from procfab.model.contract import ContractSpec
from procfab.model.quantities import amount
from procfab.model.records import Pod
from tests.support.chart import CHART, ROOT, Refused, of_kind, pod, render, settings

DIGEST = f"sha256:{'a' * 64}"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
OWNER = manifests.Owner(kinds.PROCESS, "p", "0123456789")
POD = Pod(id="team/p", namespace="team", name="p", contract="c", version="v", process="p")
FOR_WORKERS = {
    "imagePullSecrets": [{"name": "registry"}],
    "labels": {"team": "platform", "cost": "agents"},
    "annotations": {"note": "no: #1\n{{ true }}"},
    "nodeSelector": {"pool": "agents"},
    "tolerations": [{"key": "agents", "operator": "Exists", "tolerationSeconds": 3000000}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "low",
    "runtimeClassName": "gvisor",
}


def worker_pod(values, **worker):
    spec = ContractSpec.model_validate({"task": "t", "worker": worker})
    return manifests.worker_pod(OWNER, POD, spec, settings(render(**values)), [])


def test_labels_go_on_everything_and_leave_the_selectors_alone():
    objects = render(
        commonLabels={"team": "123"}, podLabels={"tier": "true"}, monitoring={"dashboard": {"enabled": True}}
    )

    assert {each["metadata"]["labels"]["team"] for each in objects} == {"123"}
    assert pod(objects)["metadata"]["labels"].items() >= {("team", "123"), ("tier", "true")}
    assert (
        of_kind(objects, "Deployment")[0]["spec"]["selector"] == of_kind(render(), "Deployment")[0]["spec"]["selector"]
    )


def test_volumes_annotations_and_digests_arrive():
    volume, mount = {"name": "ca", "configMap": {"name": "ca"}}, {"name": "ca", "mountPath": "/ca"}
    annotated = {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/x"}}
    images = {"image": {"digest": DIGEST}, "worker": {"image": {"digest": DIGEST, "tag": "1"}}}
    objects = render(
        extraVolumes=[volume], extraVolumeMounts=[mount], serviceAccount=annotated, service=annotated, **images
    )

    spec = pod(objects)["spec"]
    assert volume in spec["volumes"] and mount in spec["containers"][0]["volumeMounts"]
    for each in of_kind(objects, "ServiceAccount", "Service"):
        assert each["metadata"]["annotations"] == annotated["annotations"]
    assert spec["containers"][0]["image"] == f"procfab-operator:0.1.0@{DIGEST}"
    assert settings(objects).worker.image == f"procfab-worker:1@{DIGEST}"


def test_security_contexts_are_laid_over_the_defaults():
    contexts = {"podSecurityContext": {"runAsUser": 1000680000, "fsGroup": None}}
    spec = pod(render(**contexts, securityContext={"readOnlyRootFilesystem": False}))["spec"]

    assert spec["securityContext"].items() >= {("runAsUser", 1000680000), ("runAsNonRoot", True)}
    assert "fsGroup" not in spec["securityContext"]
    own = spec["containers"][0]["securityContext"]
    assert (own["readOnlyRootFilesystem"], own["capabilities"]) == (False, {"drop": ["ALL"]})


def test_workers_dial_the_services_port_and_their_policy_opens_the_pods():
    config = settings(render(ports={"worker": 9000}, service={"ports": {"worker": 80}}))

    assert (config.kernel_url, config.ports.worker) == ("http://procfab.system.svc:80", 9000)
    assert [port.port for port in config.network.kernel[0].ports] == [9000]


def test_no_pod_pins_an_autoscaled_node_or_reserves_its_limit_of_disk():
    worker = worker_pod({}, command=["true"])

    assert (
        pod(render())["metadata"]["annotations"][SAFE_TO_EVICT]
        == worker["metadata"]["annotations"][SAFE_TO_EVICT]
        == "true"
    )
    assert sum(amount(c["resources"]["requests"]["ephemeral-storage"]) for c in worker["spec"]["containers"]) == 2**25
    assert worker_pod({}, annotations={SAFE_TO_EVICT: "false"})["metadata"]["annotations"][SAFE_TO_EVICT] == "false"


def test_workers_get_the_charts_defaults():
    worker = worker_pod({"worker": FOR_WORKERS})

    for field, value in FOR_WORKERS.items():
        assert (
            worker["metadata"][field].items() >= value.items()
            if field in worker["metadata"]
            else worker["spec"][field] == value
        )


def test_a_contract_adds_to_labels_and_pull_secrets_and_replaces_placement():
    own = {"imagePullSecrets": [{"name": "own"}, {"name": "registry"}], "nodeSelector": {"gpu": "yes"}}
    worker = worker_pod({"worker": FOR_WORKERS}, labels={"team": "web"}, **own)

    assert {field: worker["spec"][field] for field in own} == own
    assert worker["spec"]["tolerations"] == FOR_WORKERS["tolerations"]
    assert worker["metadata"]["labels"].items() >= {("team", "web"), ("cost", "agents")}


@pytest.mark.parametrize(("worker", "user"), [({}, None), ({"runAsUser": 1000680001}, 1000680001)])
def test_on_openshift_a_worker_has_a_user_only_if_its_contract_names_one(worker, user):
    context = worker_pod({"platform": {"openshift": True}}, **worker)["spec"]["securityContext"]

    assert [context.get(field) for field in ("runAsUser", "runAsGroup", "fsGroup")] == [user] * 3


def test_the_released_values_alone_still_render(tmp_path):
    """As after `helm upgrade --reuse-values`, which brings none of today's defaults."""
    chart = shutil.copytree(CHART, tmp_path / "procfab")
    shutil.copy(ROOT / "tests/upgrade/values.yaml", chart / "values.yaml")

    objects = render(chart=chart)

    assert settings(objects).ports == settings(render()).ports
    assert pod(objects)["spec"]["securityContext"] == pod(render())["spec"]["securityContext"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"platform": {"gke": "yes"}}, "platform/gke"),
        ({"platform": {"eks": True}}, "eks"),
        ({"ports": {"api": 443}}, "ports/api"),
        ({"ports": {"api": 8081}}, "ports: api, worker and metrics must differ"),
        ({"service": {"ports": {"api": 9090}}}, "service.ports: api, worker and metrics must differ"),
        ({"ports": {"http": 8000}}, "http"),
        ({"image": {"digest": "abc"}}, "image/digest"),
        ({"fullnameOverride": "Agents"}, "fullnameOverride"),
        ({"podLabels": {"app.kubernetes.io/name": "x"}}, "app.kubernetes.io/name"),
        ({"commonLabels": {"team": "a b"}}, "commonLabels/team"),
        ({"commonLabels": {"team": 1}}, "commonLabels/team"),
        ({"serviceAccount": {"name": "x"}}, "serviceAccount"),
        ({"podSecurityContext": {"runAsUsr": 1}}, "runAsUsr"),
        ({"securityContext": {"runAsUser": "1"}}, "securityContext/runAsUser"),
        ({"extraVolumes": [{"name": "tmp"}]}, "extraVolumes"),
        ({"extraVolumeMounts": [{"name": "ca"}]}, "extraVolumeMounts"),
        ({"extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}]}, 'extraVolumes has no "ca"'),
        ({"extraVolumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}, "extraVolumeMounts/0/mountPath"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser 0 needs runAsNonRoot: false"),
        ({"securityContext": {"readOnlyRootFilesystem": "no"}}, "securityContext/readOnlyRootFilesystem"),
        ({"worker": {"affinity": {"nodeAffinity": 3}}}, "worker/affinity/nodeAffinity"),
        ({"worker": {"tolerations": [{"operator": "Exists", "value": "x"}]}}, "worker/tolerations/0/value"),
        ({"extraObjects": [{"kind": "Secret"}]}, "extraObjects"),
        ({"worker": {"labels": {"procfab.dev/process": "x"}}}, "procfab.dev/process"),
        ({"worker": {"imagePullSecrets": ["registry"]}}, "worker/imagePullSecrets"),
        ({"worker": {"imagePullSecrets": [{"name": ""}]}}, "worker/imagePullSecrets"),
        ({"worker": {"tolerations": [{"effect": "Never"}]}}, "worker/tolerations"),
    ],
)
def test_a_wrong_value_fails_the_install_and_names_itself(values, words):
    with pytest.raises(Refused, match=words):
        render(**values)

"""The egress proxy's objects."""

import json
import shutil

import pytest

from procfab.model.contract import Capabilities
from tests.support.chart import CHART, ROOT, Refused, of_kind, render, settings

NAME = "procfab-egress-proxy"
CEILING = {"hosts": ["git.example.com"]}


def proxys(objects):
    return {each["kind"]: each for each in objects if each["metadata"]["name"] == NAME}


def test_it_runs_only_if_the_ceiling_names_hosts_and_policies_are_on():
    assert not proxys(render())
    assert not proxys(render(ceiling=CEILING, network={"enabled": False}))
    assert proxys(render(ceiling={"namespaces": {"web": CEILING}}))


def test_it_has_no_right_and_is_no_part_of_the_operators_service():
    objects = render(
        ceiling=CEILING,
        tls={"secretName": "certificate"},
        nodeSelector={"pool": "system"},
        tolerations=[{"key": "system"}],
        egressProxy={"replicas": 2, "nodeSelector": {"pool": "edge"}, "connections": {"pod": 7}},
        monitoring={"serviceMonitor": {"enabled": True}},
    )
    own, network = proxys(objects), settings(objects).network
    pod = own["Deployment"]["spec"]["template"]
    spec, labels = pod["spec"], pod["metadata"]["labels"].items()

    assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == (NAME, False)
    assert NAME not in json.dumps(of_kind(objects, "RoleBinding", "ClusterRoleBinding"))
    assert [volume["name"] for volume in spec["volumes"]] == ["tls"]
    services = [each for each in of_kind(objects, "Service") if each["spec"]["selector"].items() <= labels]
    assert services == [own["Service"]]
    assert network.egress_proxy[0].to[0].pod_selector.match_labels.items() <= labels
    assert network.egress_proxy_address == f"{NAME}.system.svc:3128"
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"pool": "edge"}, [{"key": "system"}])
    assert "--connections 7 512 1024 --tls-folder" in " ".join(spec["containers"][0]["args"])
    assert own["Service"]["spec"]["sessionAffinity"] == "ClientIP"
    assert {"PodDisruptionBudget", "ServiceMonitor", "NetworkPolicy"} <= own.keys()


def test_the_released_values_give_the_same_proxy(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(ROOT / "tests/upgrade/values.yaml", chart / "values.yaml")
    assert proxys(render(chart=chart, ceiling=CEILING)) == proxys(render(ceiling=CEILING))


def test_the_chart_takes_the_hosts_that_a_contract_does():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["definitions"]["hosts"]["items"] == Capabilities.model_json_schema()["properties"]["hosts"]["items"]
    with pytest.raises(Refused, match="hosts"):
        render(ceiling={"hosts": ["https://example.com"]})

"""What `helm template` makes of the chart, and which values it refuses."""

import pytest
import yaml

from tests.support.chart import ROOT, Refused, of_kind, pod, render, settings

RESTART = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"]}


def operator_rights(objects):
    """Each (namespace, resource, verb) that is bound, with None for every namespace."""
    roles = {
        (role["metadata"].get("namespace"), role["metadata"]["name"]): role["rules"]
        for role in of_kind(objects, "Role", "ClusterRole")
    }
    return {
        (namespace, resource, verb)
        for binding in of_kind(objects, "RoleBinding", "ClusterRoleBinding")
        if binding["subjects"][0]["kind"] == "ServiceAccount"
        for namespace in [binding["metadata"].get("namespace")]
        for rule in roles[namespace, binding["roleRef"]["name"]]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


@pytest.fixture(scope="module")
def default():
    return render()


def test_the_operator_can_read_the_default_settings(default):
    config = settings(default)

    assert config.kernel_url == "http://procfab.system.svc:8081"
    assert config.worker.image == "procfab-worker:0.1.0"
    assert config.namespaces == []


def test_numbers_in_values_reach_the_settings_intact():
    config = settings(render(defaults={"turns": 5_000_000}, worker={"resources": {"limits": {"cpu": 0.5}}}))

    assert config.defaults.turns == 5_000_000
    assert config.worker.resources.limits["cpu"] == "0.5"


def test_a_change_of_settings_rolls_the_pod(default):
    assert pod(render(logLevel="debug"))["metadata"]["annotations"] != pod(default)["metadata"]["annotations"]


def test_no_rule_has_a_wildcard_or_a_way_to_raise_rights(default):
    rules = [rule for role in of_kind(default, "Role", "ClusterRole") for rule in role["rules"]]
    words = {word for rule in rules for field in rule.values() for word in field}

    assert "pods" in words
    assert not words & {"*", "escalate", "bind", "impersonate"}


def test_the_only_secrets_that_the_operator_can_read_are_in_its_own_namespace(default):
    assert {right for right in operator_rights(default) if right[1] == "secrets"} == {("system", "secrets", "get")}


def test_a_limited_install_holds_nothing_everywhere_but_token_reviews_and_the_catalogue(default):
    limited = render(namespaces=["web", "123"])

    rights = operator_rights(limited)

    catalogue = ("modelendpoints", "toolservers")
    fixed = {(None, "tokenreviews", "create"), ("system", "secrets", "get"), ("default", "endpointslices", "get")}
    fixed |= {(None, kind, verb) for kind in catalogue for verb in ("get", "list", "watch")}
    fixed |= {(None, f"{kind}/status", "patch") for kind in catalogue}
    fixed |= {("system", "apitickets", verb) for verb in ("get", "list", "create", "delete")}
    local = operator_rights(default) - fixed - {(None, "subjectaccessreviews", "create")}
    assert rights == fixed | {(namespace, *right[1:]) for namespace in ("web", "123") for right in local}
    bindings = of_kind(limited, "ValidatingAdmissionPolicyBinding")
    bindings = [
        each for each in bindings if each["spec"]["policyName"] not in ("procfab-tickets", "procfab-own-objects")
    ]
    selectors = [binding["spec"]["matchResources"]["namespaceSelector"] for binding in bindings]
    assert [selector["matchExpressions"][0]["values"] for selector in selectors] == [["web", "123"]] * 2


def test_a_ceiling_for_one_namespace_is_held_there_alone(default):
    raised = render(ceiling={"namespaces": {"web": {"kubernetes": [RESTART]}}})

    assert operator_rights(raised) - operator_rights(default) == {("web", "deployments", "patch")}
    ceiling = settings(raised).ceiling
    assert len(ceiling.rules_for("web")) == len(ceiling.rules_for("other")) + 1


def test_a_ceiling_that_names_another_namespace_adds_rights_there_alone(default):
    raised = render(ceiling={"namespaces": {"ops": {"kubernetes": [RESTART | {"namespaces": ["shop"]}]}}})

    binding = {("shop", kind, verb) for kind in ("roles", "rolebindings") for verb in ("create", "list", "delete")}
    checking = {("shop", "localsubjectaccessreviews", "create"), ("shop", "roles", "get")}
    assert operator_rights(raised) - operator_rights(default) == {("shop", "deployments", "patch"), *binding, *checking}
    (targets,) = (role for role in of_kind(raised, "ClusterRole") if role["metadata"]["name"] == "procfab-targets")
    assert targets["rules"][0]["resourceNames"] == ["shop"]


def test_only_a_ceiling_for_the_whole_cluster_lets_the_operator_bind_there(default):
    raised = render(ceiling={"namespaces": {"ops": {"kubernetes": [RESTART | {"namespaces": ["*"]}]}}})

    added = operator_rights(raised) - operator_rights(default)
    assert {(None, "deployments", "patch"), (None, "clusterrolebindings", "create")} <= added
    assert not {verb for _, _, verb in added} & {"*", "escalate", "bind", "update"}


def test_with_the_network_off_the_operator_can_only_remove_its_policies(default):
    off = render(network={"enabled": False})

    lost = {(None, "networkpolicies", verb) for verb in ("get", "create", "update")}
    assert operator_rights(default) - operator_rights(off) == lost | {("default", "endpointslices", "get")}
    assert settings(default).network.enabled and not settings(off).network.enabled


def test_the_incident_example_is_tested_under_the_ceiling_that_it_documents():
    example, tested = (
        yaml.safe_load((ROOT / folder / "values.yaml").read_text())["ceiling"]["namespaces"]["incident-response"]
        for folder in ("examples/incident", "e2e/cluster")
    )

    assert example == tested


def test_the_ceiling_can_be_empty():
    bare = render(ceiling={"kubernetes": []})

    assert settings(bare).ceiling.rules_for("web") == []
    assert (None, "deployments", "get") not in operator_rights(bare)


def test_the_crds_are_the_generated_ones_and_survive_an_uninstall_with_the_store(default):
    crds = of_kind(default, "CustomResourceDefinition")
    generated = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "crds").glob("*.yaml"))]

    assert [crd["spec"] for crd in crds] == [crd["spec"] for crd in generated]
    for kept in crds + of_kind(default, "PersistentVolumeClaim"):
        assert kept["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
        assert "Prune=false" in kept["metadata"]["annotations"]["argocd.argoproj.io/sync-options"].split(",")


def test_crds_and_the_claim_can_be_left_to_others():
    objects = render(crds={"install": False}, store={"existingClaim": "mine"})

    assert of_kind(objects, "CustomResourceDefinition", "PersistentVolumeClaim") == []
    assert {"name": "store", "persistentVolumeClaim": {"claimName": "mine"}} in pod(objects)["spec"]["volumes"]


def test_placement_reaches_the_pod():
    placement = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "high",
    }
    template = pod(render(**placement, podAnnotations={"team": "platform"}))

    assert {field: template["spec"][field] for field in placement} == placement
    assert template["metadata"]["annotations"]["team"] == "platform"


def test_two_releases_share_no_name(default):
    other = render("team-b", crds={"install": False})

    assert not {each["metadata"]["name"] for each in other} & {each["metadata"]["name"] for each in default}
    assert settings(other).kernel_url == "http://team-b-procfab.system.svc:8081"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicas": 2}, "replicas"),
        ({"worker": {"heartbeatTimeout": "a minute"}}, "heartbeatTimeout"),
        ({"defaults": {"deadline": "0s"}}, "deadline"),
        ({"defaults": {"maxPods": 0}}, "maxPods"),
        ({"worker": {"resources": {"limits": {"memory": None}}}}, "memory"),
        ({"ceiling": {"kubernetes": [RESTART | {"verbs": ["*"]}]}}, "verbs"),
        ({"ceiling": {"kubernetes": [RESTART | {"resources": ["*/scale"]}]}}, "resources"),
        ({"ceiling": {"kubernetes": [RESTART | {"apiGroups": ["*"]}]}}, "apiGroups"),
        ({"ceiling": {"kubernetes": [RESTART | {"verbs": ["escalate"]}]}}, "verbs"),
        ({"ceiling": {"kubernetes": [RESTART | {"verbs": ["bind"]}]}}, "verbs"),
        ({"ceiling": {"namespaces": {"web": {"kubernetes": [RESTART | {"verbs": ["impersonate"]}]}}}}, "verbs"),
        ({"ceiling": {"kubernetes": [RESTART | {"verbs": ["approve"]}]}}, "verbs"),
        ({"ceiling": {"kubernetes": [RESTART | {"namespaces": ["team-*"]}]}}, "namespaces"),
        ({"ceiling": {"egress": [{"to": [{"ipBlock": {"cidr": "example.com"}}]}]}}, "cidr"),
        ({"namespaces": ["a"], "ceiling": {"namespaces": {"b": {"kubernetes": [RESTART]}}}}, "does not serve"),
    ],
)
def test_bad_values_are_refused(values, words):
    with pytest.raises(Refused, match=words):
        render(**values)


POSTGRES = {"postgres": {"secret": "db"}}


def test_more_than_one_replica_on_sqlite_is_refused_with_the_remedy():
    with pytest.raises(Refused, match=r"replicas is 2, but a SQLite store serves only one.*store\.postgres\.secret"):
        render(replicas=2)


@pytest.mark.parametrize("values", [{"replicas": 0}, {"replicas": "2"}, {"replicas": 1.5}, {"drainSeconds": 5}])
def test_replicas_and_their_drain_must_be_whole_numbers_within_bounds(values):
    with pytest.raises(Refused, match=next(iter(values))):
        render(store=POSTGRES, **values)


def test_replicas_roll_with_none_missing_and_have_time_to_drain():
    objects = render(store=POSTGRES, replicas=3, drainSeconds=300)

    spec = of_kind(objects, "Deployment")[0]["spec"]
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (3, 0)
    assert settings(objects).drain_seconds == 300 < pod(objects)["spec"]["terminationGracePeriodSeconds"]


def test_replicas_have_a_disruption_budget_and_are_spread_unless_told_how():
    objects, own = render(store=POSTGRES, replicas=2), [{"topologyKey": "rack", "maxSkew": 2}]

    ((budget,), (deployment,)) = of_kind(objects, "PodDisruptionBudget"), of_kind(objects, "Deployment")
    spread = {each["topologyKey"]: each["labelSelector"] for each in pod(objects)["spec"]["topologySpreadConstraints"]}
    assert (budget["spec"]["maxUnavailable"], budget["spec"]["selector"]) == (1, deployment["spec"]["selector"])
    assert spread == dict.fromkeys(
        ["kubernetes.io/hostname", "topology.kubernetes.io/zone"], budget["spec"]["selector"]
    )
    assert (
        pod(render(store=POSTGRES, replicas=2, topologySpreadConstraints=own))["spec"]["topologySpreadConstraints"]
        == own
    )


def test_one_replica_blocks_no_drain_and_needs_a_lease_only_on_postgresql(default):
    shared = render(store=POSTGRES)

    assert not of_kind(default + shared, "PodDisruptionBudget")
    assert of_kind(default, "Deployment")[0]["spec"]["strategy"] == {"type": "Recreate"}
    added = operator_rights(shared) - operator_rights(default)
    assert added == {("system", "leases", verb) for verb in ("create", "get", "update")}


def test_on_postgresql_the_url_comes_from_the_secret_and_there_is_no_claim():
    objects = render(store={"postgres": {"secret": "db", "key": "uri"}, "maintenance": True})

    volumes = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]["volumes"]
    assert [each["secret"]["secretName"] for each in volumes if each["name"] == "store"] == ["db"]
    assert not of_kind(objects, "PersistentVolumeClaim")
    store = settings(objects).store
    assert (str(store.postgres_url_file), store.path, store.maintenance) == ("/etc/procfab-postgres/uri", None, True)


@pytest.mark.parametrize("tracing", [{}, {"endpoint": "http://collector:4318", "headersSecret": "otlp"}])
def test_extra_variables_reach_the_operator_as_they_are(tracing):
    extra = [
        {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}},
        {"name": "NO_PROXY", "value": ".svc, no: #1\n{{ true }}"},
    ]
    (operator,) = pod(render(extraEnv=extra, tracing=tracing))["spec"]["containers"]
    assert operator["env"][bool(tracing) :] == extra


@pytest.mark.parametrize("extra", [{"A": "b"}, [{"value": "b"}], [{"name": "A", "value": 1}], [{"name": "A", "B": ""}]])
def test_a_malformed_variable_fails_the_install(extra):
    with pytest.raises(Refused, match="extraEnv"):
        render(extraEnv=extra)


def test_replicas_keep_apart_on_nodes_that_have_no_zone_unless_an_affinity_is_given():
    own = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}

    (preference,) = pod(render(store=POSTGRES, replicas=2))["spec"]["affinity"]["podAntiAffinity"].values()

    assert preference[0]["podAffinityTerm"]["topologyKey"] == "kubernetes.io/hostname"
    assert pod(render(store=POSTGRES, replicas=2, affinity=own))["spec"]["affinity"] == own

"""The agent's Kubernetes tools. The end-to-end tests run them against a real API server."""

import json

import pytest

from procfab_worker import KubeError
from procfab_worker.testing import Calls, Harness
from tests.agent.rig import AGENT

READ = {"apiGroups": [""], "resources": ["pods", "pods/log", "events"], "verbs": ["get", "list"]}
ALL = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
DISCOVERY = {
    "GET /api/v1": {
        "resources": [
            {"name": "pods", "singularName": "pod", "namespaced": True},
            {"name": "secrets", "namespaced": True},
            {"name": "nodes", "namespaced": False},
        ]
    },
    "GET /apis": {
        "groups": [
            {"name": name, "preferredVersion": {"groupVersion": f"{name}/v1"}, "versions": []}
            for name in ("down.example", "shop.example")
        ]
    },
    "GET /apis/shop.example/v1": {"resources": [{"name": "carts", "shortNames": ["ct"], "namespaced": True}]},
}


def use(call, rules, answers=()):
    """The agent, and what its model was told of the call."""
    kube = DISCOVERY | dict(answers)
    agent = Harness(AGENT, models={"m": [call, "done"]}, kube=kube, capabilities={"kubernetes": rules}, replay=True)
    agent.send()
    return agent, agent.chats[-1]["messages"][-1]["content"]


def test_only_granted_verbs_and_resources_are_offered():
    patch = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"], "namespaces": ["shop"]}
    agent, _ = use(Calls("nothing"), [READ, patch])

    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in agent.chats[0]["tools"]}
    assert list(tools) == [
        *("kube_list", "kube_get", "kube_logs", "kube_events", "kube_patch"),
        "set_alarm",
        "cancel_alarm",
    ]
    assert tools["kube_patch"]["properties"]["resource"]["enum"] == ["deployments"]
    assert "shop" in tools["kube_patch"]["properties"]["namespace"]["description"]


def test_with_rights_only_elsewhere_that_namespace_is_the_default():
    answers = {"GET /api/v1/namespaces/shop/pods/a/log?tailLines=5&limitBytes=1048576": "oops"}
    assert use(Calls("kube_logs", pod="a", lines="5"), [READ | {"namespaces": ["shop"]}], answers)[1] == "oops"


def test_an_object_is_shown_without_bookkeeping_and_a_secret_without_its_values():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "aHVudGVyMg=="}
    secret = {"kind": "Secret", "data": {"key": "aHVudGVyMg=="}}
    secret["metadata"] = {"name": "db", "managedFields": [{}], "annotations": applied}

    agent, shown = use(
        Calls("kube_get", resource="secrets", name="db"), [ALL], {"GET /api/v1/namespaces/default/secrets/db": secret}
    )

    assert json.loads(shown) == {"kind": "Secret", "data": {"key": "(hidden)"}, "metadata": {"name": "db"}}
    assert "aHVudGVyMg" not in json.dumps(agent.state)


def test_a_custom_resource_is_found_by_any_name_and_patched_by_merging():
    replies = iter([KubeError(415, "unsupported"), {"metadata": {"name": "a"}}])
    answers = {"PATCH /apis/shop.example/v1/namespaces/default/carts/a": lambda _: next(replies)}
    assert use(Calls("kube_patch", resource="ct", name="a", patch={"x": 1}), [ALL], answers)[1] == "Patched a."


def test_a_resource_with_no_namespace_is_listed_and_a_partial_list_says_so():
    nodes = {"items": [{"metadata": {"name": "n1"}}], "metadata": {"continue": "x"}}
    _, shown = use(
        Calls("kube_list", resource="nodes"), [ALL], {"GET /api/v1/nodes?limit=200&includeObject=None": nodes}
    )
    assert shown == "NAME\nn1\n[... there are more; narrow the list with a selector ...]"


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (Calls("kube_delete", resource="pods"), "kube_delete needs name"),
        (Calls("kube_delete", resource="pods", name=""), "kube_delete needs name"),
        (Calls("kube_delete", resource="pods", name=".."), "'..' is not a Kubernetes name"),
        (Calls("kube_delete", resource="pods", name="?labelSelector=a"), "is not a Kubernetes name"),
        (Calls("kube_get", resource="gnomes", name="a"), 'has a resource "gnomes"'),
        (Calls("kube_logs", pod="a", lines="many"), "lines must be of type integer"),
    ],
)
def test_a_call_that_could_hit_the_wrong_thing_is_not_made(call, complaint):
    agent, shown = use(call, [ALL])
    assert complaint in shown
    assert not [path for _, path, _ in agent.kube_calls if "namespaces" in path]

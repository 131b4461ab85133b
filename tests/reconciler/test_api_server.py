"""The contract of the fake API server. `e2e/test_api_server.py` runs the same cases against the real one.

The operator runs in both, so a write that it would undo is a dry run.
"""

import json
from contextlib import closing

import pytest

from e2e.harness import ApiError, eventually
from e2e.harness.api import collection
from e2e.harness.callers import token_for
from e2e.harness.serving import RESTRICTED

JSON_PATCH = {"Content-Type": "application/json-patch+json"}
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
RBAC = "rbac.authorization.k8s.io"


def send(api, method, path, body=None, headers=()):
    """The status and the reply."""
    with closing(api.connect()) as connection:
        data = None if body is None else json.dumps(body)
        connection.request(method, path, data, {"Content-Type": "application/json"} | dict(headers))
        response = connection.getresponse()
        return response.status, json.load(response)


def refusal(*request):
    status, reply = send(*request)
    return status, reply.get("reason")


def config(ns, name, *owners, **metadata):
    references = [
        {"apiVersion": "v1", "kind": "ConfigMap", "blockOwnerDeletion": True}
        | {key: ns.api.call("GET", owner)["metadata"][key] for key in ("name", "uid")}
        for owner in owners
    ]
    return ns.create("ConfigMap", name, metadata=metadata | {"ownerReferences": references})


def pod_spec(account):
    container = {"name": "a", "image": "localhost/absent:1", "imagePullPolicy": "Never", "securityContext": RESTRICTED}
    return {"serviceAccountName": account, "terminationGracePeriodSeconds": 2, "containers": [container]}


def settled_process(ns, **spec):
    process = ns.process("p", "absent", **spec)
    process.reaches("Pending", "ContractNotFound")
    return process


def test_a_name_is_taken_once_and_must_be_well_formed_in_a_namespace_that_exists(api, ns):
    here, path = collection("ConfigMap", ns.name), config(ns, "a")
    first = api.call("GET", path)["metadata"]["uid"]

    status, reply = send(api, "POST", here, {"metadata": {"name": "a"}})
    assert (status, reply["reason"], reply["message"]) == (409, "AlreadyExists", 'configmaps "a" already exists')
    for metadata in ({"name": "Capital"}, {"name": "b", "labels": {"long": "x" * 64}}, {}):
        assert refusal(api, "POST", here, {"metadata": metadata}) == (422, "Invalid")
    assert refusal(api, "POST", collection("ConfigMap", f"{ns.name}-absent"), {"metadata": {"name": "a"}})[0] == 404
    api.call("DELETE", path)
    assert {refusal(api, method, path) for method in ("GET", "DELETE")} == {(404, "NotFound")}
    assert api.call("GET", config(ns, "a"))["metadata"]["uid"] != first


def test_a_write_from_a_stale_version_conflicts_and_one_that_changes_nothing_keeps_the_version(api, ns):
    old = api.call("GET", path := config(ns, "a"))
    new = api.call("PUT", path, old | {"data": {"k": "v"}})

    assert int(new["metadata"]["resourceVersion"]) > int(old["metadata"]["resourceVersion"])
    assert refusal(api, "PUT", path, old) == (409, "Conflict")
    with pytest.raises(ApiError, match=r"409.*has been modified"):
        api.call("PATCH", path, {"metadata": {"resourceVersion": old["metadata"]["resourceVersion"]}})
    assert api.call("PUT", path, new)["metadata"]["resourceVersion"] == new["metadata"]["resourceVersion"]


def test_a_lease_is_replaced_only_with_its_version(api, ns):
    leases, lease = f"/apis/coordination.k8s.io/v1/namespaces/{ns.name}/leases", {"metadata": {"name": "l"}}
    created = api.call("POST", leases, lease)

    assert refusal(api, "PUT", f"{leases}/l", lease) == (422, "Invalid")
    assert api.call("PUT", f"{leases}/l", created | {"spec": {"holderIdentity": "a"}})["spec"]["holderIdentity"] == "a"
    assert refusal(api, "PUT", f"{leases}/l", created) == (409, "Conflict")


def test_a_deletion_heeds_its_preconditions_and_waits_for_finalizers(api, ns):
    path = config(ns, "a", finalizers=["example.com/wait"])
    uid = api.call("GET", path)["metadata"]["uid"]

    for preconditions in ({"uid": "another"}, {"resourceVersion": "1"}):
        assert refusal(api, "DELETE", path, {"preconditions": preconditions}) == (409, "Conflict")
    api.call("DELETE", path, {"preconditions": {"uid": uid}})

    assert "deletionTimestamp" in api.call("GET", path)["metadata"]
    api.call("PATCH", path, {"metadata": {"finalizers": None}})
    assert api.find(path) is None


def test_only_the_spec_raises_the_generation_and_only_the_subresource_writes_the_status(api, ns):
    process = settled_process(ns)
    both = {"spec": {"suspend": True}, "status": {"message": "mine"}}

    def after(subresource, patch):
        obj = api.call("PATCH", f"{process.path}{subresource}?dryRun=All", patch)
        return obj["metadata"]["generation"], obj["spec"].get("suspend", False), obj["status"]["message"] == "mine"

    assert after("", both) == (2, True, False)
    assert after("/status", both) == (1, False, True)
    assert after("", {"metadata": {"labels": {"team": "web"}}}) == (1, False, False)


def test_a_merge_patch_blends_results_and_a_guarded_json_patch_replaces_them(api, ns):
    process = settled_process(ns)
    path, version = f"{process.path}/status?dryRun=All", process.get()["metadata"]["resourceVersion"]
    result = {"kept": 1, "null": None}

    def replace(version):
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        return send(
            api, "PATCH", path, [guard, {"op": "add", "path": "/status", "value": {"result": result}}], JSON_PATCH
        )

    merged = api.call("PATCH", path, {"status": {"result": result}})["status"]
    assert (merged["phase"], merged["result"]) == ("Pending", {"kept": 1})
    replaced = replace(version)[1]["status"]
    assert (replaced.get("phase"), replaced["result"]) == (None, result)
    assert replace("1")[0] == 409


def test_a_crd_prunes_defaults_and_rewrites_what_is_created(api, ns):
    input = {"z": 1.0, "big": 2**70 + 1, "a": [None, {"null": None}], "text": "blåbær 🙂"}
    spec = {"contract": "c", "input": input, "unknown": 1, "suspend": None}
    body = {"apiVersion": "procfab.dev/v1alpha1", "kind": "AgentProcess", "metadata": {"name": "p"}}
    body |= {"spec": spec, "status": {"phase": "Succeeded"}}
    path = f"{collection('AgentProcess', ns.name)}?dryRun=All"

    created = api.call("POST", path, body)

    assert created["spec"].keys() == {"contract", "input", "type"}
    assert created["spec"]["type"] == "Ephemeral"
    stored = {"a": input["a"], "big": float(2**70), "text": input["text"], "z": 1}
    assert json.dumps(created["spec"]["input"]) == json.dumps(stored)
    assert (created["status"], created["metadata"]["generation"]) == ({"observedGeneration": -1}, 1)
    assert refusal(api, "POST", f"{path}&fieldValidation=Strict", body) == (400, "BadRequest")
    assert ns.list("AgentProcess") == []


def test_a_crd_refuses_what_breaks_its_schema_or_its_rules(ns):
    process = settled_process(ns)
    for spec in ({"type": "Eternal"}, {"suspend": "yes"}, {"ttlAfterFinished": "1 hour"}, {"resident": True}):
        with pytest.raises(ApiError, match="422"):
            ns.process("bad", "c", **spec)
    with pytest.raises(ApiError, match=r"422.*immutable"):
        process.edit(contract="another")
    with pytest.raises(ApiError, match=r"422.*phase"):
        ns.api.call("PATCH", f"{process.path}/status", {"status": {"phase": "Unheard"}})


def test_lists_are_selected_by_label_and_field(api, ns):
    for name, labels in {"a": {"t": "", "x": "1"}, "b": {"t": "", "x": "2"}, "c": {"t": ""}}.items():
        config(ns, name, labels=labels)
    here = collection("ConfigMap", ns.name)
    selected = {"t,x": "ab", "t,!x": "c", "x=1": "a", "t,x!=1": "bc", "t&fieldSelector=metadata.name=b": "b"}

    for query, names in selected.items():
        items = api.call("GET", f"{here}?labelSelector={query}")["items"]
        assert "".join(item["metadata"]["name"] for item in items) == names
    assert refusal(api, "GET", f"{here}?fieldSelector=data.x=1") == (400, "BadRequest")


def test_every_page_of_a_list_is_from_the_version_of_the_first(api, ns):
    paths = [config(ns, name, labels={"t": ""}) for name in "abc"]
    query = f"{collection('ConfigMap', ns.name)}?labelSelector=t&limit=2"
    first = api.call("GET", query)
    api.call("DELETE", paths[2])
    config(ns, "d", labels={"t": ""})

    last = api.call("GET", f"{query}&continue={first['metadata']['continue']}")

    assert [[item["metadata"]["name"] for item in page["items"]] for page in (first, last)] == [["a", "b"], ["c"]]
    assert last["metadata"]["resourceVersion"] == first["metadata"]["resourceVersion"]
    assert not last["metadata"].get("continue")


def test_a_list_of_metadata_has_no_more_and_when_empty_has_null_for_items(api, ns):
    def listed(kind):
        return send(api, "GET", collection(kind, ns.name), None, METADATA_ONLY)[1]["items"]

    assert (listed("AgentProcess"), listed("Pod")) == (None, None)
    ns.process("p", "absent")
    assert [item.keys() for item in listed("AgentProcess")] == [{"apiVersion", "kind", "metadata"}]


def test_a_watch_brings_each_change_since_a_version_as_its_selector_sees_it(api, ns):
    config(ns, "earlier", labels={"t": ""})
    query = f"{collection('ConfigMap', ns.name)}?labelSelector=t"
    version = api.call("GET", query)["metadata"]["resourceVersion"]
    path = config(ns, "a")

    with closing(api.connect()) as connection:
        api.call("PATCH", path, {"metadata": {"labels": {"t": ""}}})
        connection.request("GET", f"{query}&watch=true&resourceVersion={version}")
        stream = connection.getresponse()
        for labels in ({"t": "2"}, {"t": None}, {"t": "3"}):
            api.call("PATCH", path, {"metadata": {"labels": labels}})
        api.call("DELETE", path)
        events = [json.loads(stream.readline()) for _ in range(5)]

    seen = [(event["type"], event["object"]["metadata"].get("labels", {}).get("t")) for event in events]
    assert seen == [("ADDED", ""), ("MODIFIED", "2"), ("DELETED", "2"), ("ADDED", "3"), ("DELETED", "3")]
    versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in events]
    assert versions == sorted(set(versions))


def test_dependents_go_with_their_last_owner_unless_they_are_orphaned(api, ns):
    owner, other = config(ns, "owner"), config(ns, "other")
    child, shared = config(ns, "child", owner), config(ns, "shared", owner, other)
    grandchild = config(ns, "grandchild", child)

    api.call("DELETE", owner)

    eventually(lambda: not api.find(child) and not api.find(grandchild), "the dependents to go")
    eventually(lambda: len(api.call("GET", shared)["metadata"]["ownerReferences"]) == 1, "one owner to be left")
    api.call("DELETE", other, {"propagationPolicy": "Orphan"})
    eventually(lambda: not api.find(other), "the last owner to go")
    assert "ownerReferences" not in api.call("GET", shared)["metadata"]


def test_an_owner_deleted_in_the_foreground_waits_for_its_dependents(api, ns):
    owner = config(ns, "owner")
    child = config(ns, "child", owner, finalizers=["example.com/wait"])

    api.call("DELETE", owner, {"propagationPolicy": "Foreground"})

    eventually(lambda: "deletionTimestamp" in api.call("GET", child)["metadata"], "the dependent to be deleted")
    assert api.call("GET", owner)["metadata"]["finalizers"] == ["foregroundDeletion"]
    api.call("PATCH", child, {"metadata": {"finalizers": None}})
    eventually(lambda: not api.find(owner), "the owner to go")


def test_a_namespace_that_is_being_deleted_takes_nothing_new(api, ns):
    path = config(ns, "a", finalizers=["example.com/wait"])
    probe = f"{collection('ConfigMap', ns.name)}?dryRun=All", {"metadata": {"name": "b"}}

    ns.delete()

    eventually(lambda: refusal(api, "POST", *probe) == (403, "Forbidden"), "creation to be refused")
    assert "is being terminated" in send(api, "POST", *probe)[1]["message"]
    api.call("PATCH", path, {"metadata": {"finalizers": None}})
    eventually(lambda: not api.find(path), "its contents to go")


def test_a_pod_needs_its_account_keeps_its_spec_and_leaves_a_node_gracefully(api, ns):
    with pytest.raises(ApiError, match=r'403.*serviceaccount "own" not found'):
        ns.create("Pod", "p", spec=pod_spec("own"))
    ns.create("ServiceAccount", "own")
    path = ns.create("Pod", "p", spec=pod_spec("own"))
    with pytest.raises(ApiError, match=r"422.*pod updates may not change"):
        api.call("PATCH", path, {"spec": {"restartPolicy": "Never"}})
    eventually(lambda: "nodeName" in api.call("GET", path)["spec"], "a node")

    assert api.call("DELETE", path)["metadata"]["deletionGracePeriodSeconds"] == 2

    eventually(lambda: not api.find(path), "the pod to go")


def test_a_token_is_good_for_its_audience_and_names_its_pod(api, ns):
    account = ns.create("ServiceAccount", "own")
    uid = api.call("GET", ns.create("Pod", "p", spec=pod_spec("own")))["metadata"]["uid"]
    spec = {"audiences": ["ours"], "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "p"}}
    token = api.call("POST", f"{account}/token", {"spec": spec})["status"]["token"]

    def review(token):
        body = {"spec": {"token": token, "audiences": ["ours"]}}
        return api.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews", body)["status"]

    good = review(token)
    assert (good["authenticated"], good["audiences"]) == (True, ["ours"])
    assert good["user"]["username"] == f"system:serviceaccount:{ns.name}:own"
    assert good["user"]["extra"]["authentication.kubernetes.io/pod-uid"] == [uid]
    assert not any(review(bad).get("authenticated") for bad in ("made-up", token_for(ns, "own", "theirs")))


def test_a_binding_gives_just_its_role_and_cannot_be_pointed_at_another(api, ns):
    ns.create("Role", "reader", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    reference = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}
    path = ns.create("RoleBinding", "a:b", roleRef=reference, subjects=[{"kind": "User", "name": "ann"}])

    eventually(lambda: ns.allows("ann", "get", "pods"), "the binding to take effect")

    others = [("bob", "get", "pods"), ("ann", "list", "pods"), ("ann", "get", "pods/log"), ("ann", "get", "pods", RBAC)]
    assert [each for each in others if ns.allows(*each)] == []
    with pytest.raises(ApiError, match=r"422.*cannot change roleRef"):
        api.call("PATCH", path, {"roleRef": {"name": "another"}})
    api.call("DELETE", path)
    eventually(lambda: not ns.allows("ann", "get", "pods"), "the right to end")

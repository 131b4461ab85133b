"""A mistake that the API server can see is refused at apply, and costly input holds up no other work."""

import pytest

from e2e.harness import ApiError
from tests.support import costly

BAD_CONTRACTS = [
    ({"worker": {"serviceAccountName": "default"}}, "serviceAccountName"),
    ({"worker": {"volumes": [{"name": "host", "hostPath": {"path": "/data"}}]}}, "volumes"),
    ({"worker": {"securityContext": {"privileged": True}}}, "securityContext"),
    ({"worker": {"runAsUser": 0}}, "runAsUser"),
    ({"worker": {"labels": {"procfab.dev/process": "another"}}}, "reserved"),
    ({"worker": {"env": [{"name": "PROCFAB_URL", "value": "x"}]}}, "reserved"),
    ({"worker": {"handler": "as.well.as.a.script"}}, "only one of script, handler and command"),
    ({"worker": {"command": ["as well as a script"]}}, "only one of script, handler and command"),
    ({"constraints": {"deadline": "soon"}}, "deadline"),
    ({"failure": {"retries": -1}}, "retries"),
    ({"capabilities": {"secrets": [{"name": "pager", "key": "token"}]}}, "either env or path"),
    ({"task": ""}, "task"),
]
BAD_PROCESSES = [
    ({"type": "Eternal"}, "type"),
    ({"resident": True}, "Scoped"),
    ({"schedule": {"cron": "0 7 * * *"}}, "resident"),
    ({"type": "Specialist", "schedule": {"cron": "at seven"}}, "cron"),
    ({"ttlAfterFinished": "1 hour"}, "ttlAfterFinished"),
]


def test_a_bad_contract_is_refused_at_apply(ns):
    for spec, words in BAD_CONTRACTS:
        with pytest.raises(ApiError, match=words):
            ns.contract("bad", **spec)


def test_a_bad_process_is_refused_at_apply(ns):
    for spec, words in BAD_PROCESSES:
        with pytest.raises(ApiError, match=words):
            ns.process("bad", "echo", **spec)
    with pytest.raises(ApiError, match="63"):
        ns.process("x" * 64, "echo")


def test_contract_type_and_input_are_immutable(ns):
    given, bare = ns.process("given", "absent", {"a": [1]}), ns.process("bare", "absent")
    message = ns.message("absent", "text")
    edits = [
        (given, {"contract": "another"}),
        (given, {"type": "Scoped"}),
        (given, {"input": {"a": [2]}}),
        (given, {"input": None}),
        (bare, {"input": 1}),
        (message, {"input": "other"}),
        (message, {"process": "another"}),
    ]
    for resource, spec in edits:
        with pytest.raises(ApiError, match="immutable"):
            resource.edit(**spec)

    for process in (given, bare):
        process.edit(terminate=True)
        process.reaches("Terminated", "Requested")


def test_only_the_operator_makes_children(ns):
    plain = ns.process("plain", "absent")
    marks = [{"labels": {"procfab.dev/parent": "p"}}, {"labels": {"procfab.dev/root": "p"}}]
    for metadata in [*marks, {"annotations": {"procfab.dev/id": "1"}}]:
        with pytest.raises(ApiError, match="only the operator"):
            ns.create("AgentProcess", "marked", metadata=metadata, spec={"contract": "absent"})
        with pytest.raises(ApiError, match="only the operator"):
            ns.api.call("PATCH", plain.path, {"metadata": metadata})

    ns.api.call("PATCH", plain.path, {"metadata": {"labels": {"team": "web"}}})


def test_an_input_nested_thousands_deep_fails_alone(ns):
    contract = ns.contract("echo")
    head = '{"apiVersion": "procfab.dev/v1alpha1", "kind": "AgentProcess", "metadata": {"name": "deep"}'
    ns.kubectl(
        "create", "-f", "-", stdin=f'{head}, "spec": {{"contract": "echo", "input": {"[" * 9900 + "]" * 9900}}}}}'
    )

    ns.kubectl("wait", "aproc/deep", "--for=jsonpath={.status.reason}=InvalidInput", "--timeout=90s")

    ns.kubectl("delete", "aproc/deep")
    assert contract.run("fine").result() == "fine"


@pytest.mark.slow
def test_endless_schemas_hold_up_no_other_process(ns):
    """There are more of them than the reconciler has workers."""
    endless = ns.contract("endless", context={"inputSchema": costly.ENDLESS_FOR_INTEGERS})
    first = endless.run(1)
    for _ in range(15):
        endless.run(1)

    assert ns.contract("good", context={"inputSchema": {"type": "string"}}).run("fine").result() == "fine"

    assert 'inputSchema of contract "endless" takes more than' in first.reaches("Failed", "InvalidInput")["message"]

"""Values that differ from the defaults take effect. One upgrade serves all of these tests."""

from dataclasses import dataclass

import pytest

from e2e.harness import HOLD, Namespace, Release, eventually
from e2e.harness.callers import Application

pytestmark = pytest.mark.disruptive

STANDING = ("incident-response", "e2e-trusted", "e2e-writable")  # in the development ceiling
WRITE_CONFIG = {"kubernetes": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]}


def write_config_in(*targets):
    return {"kubernetes": [WRITE_CONFIG["kubernetes"][0] | {"namespaces": [target.name for target in targets]}]}


@dataclass(frozen=True)
class Served:
    plain: Namespace
    trusted: Namespace
    target: Namespace  # not served, and named by the ceiling of `trusted`
    doomed: Namespace  # the same


@pytest.fixture(scope="module")
def served(api):
    with Namespace(api) as plain, Namespace(api) as trusted, Namespace(api) as target, Namespace(api) as doomed:
        ceiling = {"kubernetes": WRITE_CONFIG["kubernetes"] + write_config_in(target, doomed)["kubernetes"]}
        values = {
            "namespaces": [plain.name, trusted.name],
            "ceiling": {"namespaces": dict.fromkeys(STANDING) | {trusted.name: ceiling}},
            "network": {"enabled": False},
            "retention": {"children": "1s", "history": "1s"},
            "limits": {"mailbox": 2},
        }
        with Release(api).configured(**values):
            yield Served(plain, trusted, target, doomed)


def test_the_operator_serves_the_named_namespaces_and_has_no_rights_elsewhere(served, ns, release):
    ignored = ns.contract("echo").run()

    assert served.plain.contract("echo").run("served").result() == "served"

    assert "phase" not in ignored.status
    assert not ns.allows(release.user, "list", "pods")
    assert not ns.allows(release.user, "list", "agentprocesses", "procfab.dev")


def test_a_ceiling_is_raised_for_one_namespace_alone(served):
    script = """
        async def on_input(ctx, input):
            path = f"/api/v1/namespaces/{ctx.namespace}/configmaps"
            return (await ctx.kube("POST", path, {"metadata": {"name": input}}))["metadata"]["name"]
    """
    assert served.trusted.contract("writer", script, capabilities=WRITE_CONFIG).run("written").result() == "written"
    served.plain.contract("writer", script, capabilities=WRITE_CONFIG).verdict("AboveCeiling")


def test_rights_reach_a_namespace_that_is_not_served_and_go_with_the_charts_role(served, release):
    target = served.target
    contract = served.trusted.contract("abroad", HOLD, capabilities=write_config_in(target))
    first, second = (process.held() for process in (contract.run(), contract.run()))
    assert target.allows(first.user, "create", "configmaps")
    assert not target.allows(release.user, "create", "pods")

    first.release()
    eventually(lambda: len(target.list("Role", contract="abroad")) == 1, "the first pod's role to go")
    target.kubectl("delete", "role", "procfab-reach")  # as an uninstall or a lowered ceiling does

    eventually(lambda: not target.list("RoleBinding", contract="abroad"), "the second pod's binding to go")
    contract.edit(task="Be checked again.")
    assert "`helm upgrade` puts it back" in contract.verdict("MissingReference")["message"]
    second.release()
    second.gone()


def test_a_target_namespace_that_was_deleted_is_named(served):
    served.doomed.delete()

    ready = served.trusted.contract("late", capabilities=write_config_in(served.doomed)).verdict("MissingReference")

    assert f'namespace "{served.doomed.name}" does not exist' in ready["message"]


def test_with_the_network_off_no_policy_is_made_and_egress_is_refused(served):
    egress = [{"to": [{"ipBlock": {"cidr": "203.0.113.0/24"}}], "ports": [{"port": 443}]}]

    assert served.plain.contract("open").run("ran").result() == "ran"

    assert served.plain.list("NetworkPolicy") == []
    served.plain.contract("caller", capabilities={"egress": egress}).verdict("NetworkPoliciesOff")


def test_finished_children_are_deleted_after_the_retention_and_their_parent_stays(served):
    script = """
        async def on_input(ctx, input):
            return await (await ctx.spawn("family", "child")).result() if input == "parent" else input
    """
    history = served.plain.record("AgentProcess")
    parent = served.plain.contract("family", script, delegates=("family",)).run("parent")
    assert parent.result() == "child"

    eventually(lambda: not parent.children(), "the child to be deleted")

    assert len(history.names(parent=parent.name)) == 1
    assert parent.status["children"]["succeeded"] == 1


def test_a_residents_old_requests_are_forgotten_and_its_last_answer_stays(served, release):
    resident = served.plain.contract("forgetful").resident()
    with release.forwarded("api") as address:
        app = Application(served.plain, address, "runner")
        old, last = [app.post(f"processes/{resident.name}/messages?wait=80", n).headers["Location"] for n in (1, 2)]

        eventually(lambda: app.get(old).status == 404, "the first request to be forgotten")

        assert "is kept for 1s" in app.get(old).json["message"]
        assert app.get(last).json["result"] == resident.status["result"] == 2


def test_a_message_to_a_full_mailbox_is_refused(served):
    resident = served.plain.contract("slow", HOLD).resident("first")
    resident.held()

    first, *_, last = [resident.send(number) for number in range(3)]

    last.reaches("Failed", "MailboxFull")
    first.reaches("Pending", "Queued")

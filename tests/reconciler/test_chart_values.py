"""Values that differ from the defaults take effect."""

from e2e.harness import HOLD, eventually
from tests.support.simulation import Application, Namespace


def test_a_target_namespace_that_was_deleted_is_named(api, ns, release):
    doomed = Namespace(api)
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"], "namespaces": [doomed.name]}
    release.upgrade(namespaces=[ns.name], ceiling={"namespaces": {ns.name: {"kubernetes": [rule]}}})
    doomed.delete()

    ready = ns.contract("late", capabilities={"kubernetes": [rule]}).verdict("MissingReference")

    assert f'namespace "{doomed.name}" does not exist' in ready["message"]


def test_with_the_network_off_no_policy_is_made_and_egress_is_refused(ns, release):
    release.upgrade(network={"enabled": False})
    egress = [{"to": [{"ipBlock": {"cidr": "203.0.113.0/24"}}], "ports": [{"port": 443}]}]

    assert ns.contract("open").run("ran").result() == "ran"

    assert ns.list("NetworkPolicy") == []
    ns.contract("caller", capabilities={"egress": egress}).verdict("NetworkPoliciesOff")


def test_finished_children_are_deleted_after_the_retention_and_their_parent_stays(ns, release):
    release.upgrade(retention={"children": "1s", "history": "1s"})
    script = """
        async def on_input(ctx, input):
            return await (await ctx.spawn("family", "child")).result() if input == "parent" else input
    """
    history = ns.record("AgentProcess")
    parent = ns.contract("family", script, delegates=("family",)).run("parent")
    assert parent.result() == "child"

    eventually(lambda: not parent.children(), "the child to be deleted")

    assert len(history.names(parent=parent.name)) == 1
    assert parent.status["children"]["succeeded"] == 1


def test_a_residents_old_requests_are_forgotten_and_its_last_answer_stays(ns, release):
    release.upgrade(retention={"children": "1s", "history": "1s"})
    resident = ns.contract("forgetful").resident()
    app = Application(ns, "runner")
    old, last = [app.post(f"processes/{resident.name}/messages?wait=80", n).headers["Location"] for n in (1, 2)]

    eventually(lambda: app.get(old).status == 404, "the first request to be forgotten")

    assert "is kept for 1s" in app.get(old).json["message"]
    assert app.get(last).json["result"] == resident.status["result"] == 2


def test_a_message_to_a_full_mailbox_is_refused(ns, release):
    release.upgrade(limits={"mailbox": 2})
    resident = ns.contract("slow", HOLD).resident("first")
    resident.held()

    first, *_, last = [resident.send(number) for number in range(3)]

    last.reaches("Failed", "MailboxFull")
    first.reaches("Pending", "Queued")

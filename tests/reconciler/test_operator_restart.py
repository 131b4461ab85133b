"""Work survives the operator, and nothing runs twice."""

import time

from e2e.harness import HOLD, eventually
from tests.support.simulation import Namespace, refuse

WRITES_OF_A_START = [
    ("CREATE", "serviceaccounts"),
    ("CREATE", "pods"),
    ("UPDATE", "serviceaccounts"),
    ("CREATE", "roles"),
    ("CREATE", "rolebindings"),
    ("UPDATE", "agentprocesses/status"),
]


def test_a_start_interrupted_before_any_of_its_writes_gives_one_pod_and_one_run(ns, release):
    # Admission holds each start just before one of its writes, and there the operator stops.
    rights = {"kubernetes": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]}
    script = """
        async def on_input(ctx, input):
            return (await ctx.kube("GET", f"/api/v1/namespaces/{ctx.namespace}/configmaps"))["kind"]
    """
    namespaces = [Namespace(ns.api) for _ in WRITES_OF_A_START]
    refusals = [refuse(namespace, *write) for namespace, write in zip(namespaces, WRITES_OF_A_START, strict=True)]
    counts = [refusal.count() for refusal in refusals]
    processes = [namespace.contract("reader", script, capabilities=rights).run() for namespace in namespaces]
    for refusal, count, write in zip(refusals, counts, WRITES_OF_A_START, strict=True):
        eventually(lambda refusal=refusal, count=count: refusal.count() > count, f"the operator to try {write}")

    with release.stopped():
        for refusal in refusals:
            refusal.lift()

    for process in processes:
        assert process.result() == "ConfigMapList"
        assert (process.status["attempts"], process.status["usage"]["turns"]) == (1, 1)
        assert process.namespace.pod_history.peak() == 1


def test_alarms_due_while_the_operator_is_down_fire_once_and_in_order(ns, release):
    script = """
        async def on_input(ctx, input):
            if input == "report":
                return ctx.state.get("fired", [])
            ctx.set_alarm("7s", "third")
            ctx.set_alarm("5s", "first")
            ctx.cancel_alarm(ctx.set_alarm("5500ms", "cancelled"))
            ctx.set_alarm("6s", "second")
            return "set"

        async def on_alarm(ctx, alarm):
            ctx.state.setdefault("fired", []).append(alarm.message)
    """
    resident = ns.contract("alarmed", script, worker={"idleTimeout": "0s"}).resident()
    assert resident.ask("set") == "set"
    all_due = time.monotonic() + 7

    with release.stopped():
        eventually(lambda: time.monotonic() > all_due, "every alarm to be due")

    eventually(lambda: "third" in resident.ask("report"), "the last alarm")
    assert resident.ask("report") == ["first", "second", "third"]


def test_an_async_hook_that_is_running_at_a_restart_runs_once(ns, release):
    ns.contract("notes", HOLD)
    process = ns.contract("echo", hooks={"endRequest": [{"contract": "notes", "async": True}]}).run("answer")
    hook = process.child()
    pod = hook.held()

    with release.stopped():
        assert not process.conditions.get("Complete")
    pod.release()

    assert process.result() == "answer"
    assert hook.reaches("Succeeded")["attempts"] == 1
    assert ns.pod_history.names(contract="notes") == {pod.name}


def test_a_namespace_can_be_deleted_while_the_operator_is_down(ns, release):
    ns.contract("slow", HOLD).run().held()

    with release.stopped():
        ns.delete()
        eventually(lambda: ns.api.find(ns.path) is None, "the namespace to go")

"""Deadlines, `terminate`, deletion and `suspend` work whether or not there is a pod."""

import pytest

from e2e.harness import eventually

SLEEPER = """
    async def on_input(ctx, input):
        await ctx.sleep("30m")
"""
NO_IDLING = {"idleTimeout": "0s"}


def test_a_deadline_ends_a_sleeping_process_without_starting_a_pod(ns):
    process = ns.contract("sleeper", SLEEPER, worker=NO_IDLING, constraints={"deadline": "8s"}).run()

    process.reaches("Terminated", "DeadlineExceeded")

    assert len(ns.pod_history.names()) == 1


def test_terminate_and_deletion_end_sleeping_processes_without_starting_a_pod(ns):
    contract = ns.contract("sleeper", SLEEPER, worker=NO_IDLING)
    terminated, deleted = contract.run(), contract.resident()
    message = deleted.send()
    terminated.sleeps()
    deleted.sleeps()

    terminated.edit(terminate=True)
    deleted.delete()

    terminated.reaches("Terminated", "Requested")
    assert "deleted" in message.reaches("Failed", "ProcessEnded")["message"]
    assert len(ns.pod_history.names()) == 2


@pytest.mark.parametrize("stop", ["terminate", "Background", "Foreground", "Orphan"])
def test_stopping_a_sleeping_parent_stops_the_whole_subtree(ns, stop):
    script = """
        async def on_input(ctx, input):
            if input == 0:
                await hold(ctx)
            await (await ctx.spawn("chain", input - 1)).result()
    """
    root = ns.contract("chain", script, delegates=("chain",), worker=NO_IDLING).run(2)
    child = root.child()
    grandchild = child.child()
    grandchild.held()
    root.sleeps()

    if stop == "terminate":
        root.edit(terminate=True)
        child.reaches("Terminated", "ParentEnded")
        grandchild.reaches("Terminated", "ParentEnded")
    else:
        root.delete(propagationPolicy=stop)
        root.gone()

    eventually(lambda: not ns.list("Pod"), "every pod to go")
    eventually(lambda: all(p["status"]["phase"] == "Terminated" for p in ns.list("AgentProcess")), "all to end")
    assert len(ns.pod_history.names(process=root.name)) == 1


def test_a_suspended_process_has_no_pod_and_goes_on_when_resumed(ns):
    resident = ns.contract("echo").resident()
    assert resident.ask("before") == "before"

    resident.edit(suspend=True)
    resident.reaches(reason="Suspended")
    resident.loses_its_pod()
    message = resident.send("meanwhile")
    message.reaches("Pending")
    assert len(ns.pod_history.names()) == 1
    resident.edit(suspend=False)

    assert message.result() == "meanwhile"

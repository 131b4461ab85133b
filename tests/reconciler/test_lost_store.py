"""When the store is lost, nothing is run twice."""

from e2e.harness import HOLD
from e2e.harness.resources import Message, Process

BOSS = """
    async def on_input(ctx, input):
        return [exit.result for exit in await ctx.gather([await ctx.spawn("slow", each) for each in input])]
"""
LEDGER = """
    async def on_input(ctx, input):
        if input == "hold":
            await hold(ctx)
        ctx.state["seen"] = [*ctx.state.get("seen", []), input]
        return ctx.state["seen"]
"""


def statuses(*runs):
    return [run.status for run in runs]


def test_with_the_store_lost_finished_work_stands_and_the_rest_says_so(ns, release):
    ns.contract("slow", HOLD)
    finished, resident = ns.contract("echo").run("done"), ns.contract("ledger", LEDGER).resident()
    parent = ns.contract("boss", BOSS, delegates=("slow",), failure={"retries": 2}).run(["a"])
    answered, under_way, queued = resident.send("first"), resident.send("hold"), resident.send("queued")
    for process in (parent.child(), resident):
        process.held()
    assert (finished.result(), answered.result()) == ("done", ["first"])
    queued.reaches("Pending", "Queued")
    before, pods = statuses(finished, answered), ns.pod_history.names()

    release.delete_store()
    with release.stopped():
        pass

    for run in (parent, parent.child(), resident, under_way, queued):
        run.reaches("Failed", "StateLost")
    assert (statuses(finished, answered), ns.pod_history.names()) == (before, pods)
    assert ns.process("anew", "echo", "anew").result() == "anew"


def test_what_velero_restores_runs_only_once_it_is_created_again_without_the_label(ns, api):
    restored = {"labels": {"velero.io/restore-name": "monday"}}
    resident = ns.contract("ledger", LEDGER).resident()
    resident.reaches("Idle")
    api.call("PUT", resident.path, (known := resident.get()) | {"metadata": known["metadata"] | restored})
    ns.create("AgentProcess", "paid", metadata=restored, spec={"contract": "ledger", "input": "again"})
    ns.create("AgentMessage", "sent", metadata=restored, spec={"process": resident.name, "input": "again"})

    for run in (process := Process(ns, "paid"), Message(ns, "sent")):
        assert "without the label velero.io/restore-name" in run.reaches("Failed", "StateLost")["message"]
    assert not ns.pod_history.names()
    assert resident.ask("new") == ["new"]

    process.delete()
    assert ns.process("paid", "ledger", "anew").result() == ["anew"]

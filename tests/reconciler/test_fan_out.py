"""Parallel work stays within its limits, and a waiting parent stands in nobody's way."""

import pytest

from e2e.harness import HOLD, eventually

FAN_OUT = """
    async def on_input(ctx, input):
        children = [await ctx.spawn("child", number) for number in range(input)]
        return [exit.result for exit in await ctx.gather(children)]
"""
NEVER_IDLE = {"idleTimeout": "1h"}


def test_max_parallel_queues_the_other_children(ns):
    history = ns.record("AgentProcess")
    ns.contract("child", HOLD)
    parent = ns.contract("parent", FAN_OUT, delegates=("child",), constraints={"maxParallel": 2}).run(3)
    first, second, third = sorted(parent.children(3), key=lambda child: child.get()["spec"]["input"])
    pods = [first.held(), second.held()]
    third.reaches("Pending", "Queued")
    assert ns.pod_history.names(process=third.name) == set()

    pods[0].release()
    third.held().release()
    pods[1].release()

    assert parent.result() == [0, 1, 2]
    assert len(history.names(parent=parent.name)) == 3


def test_a_fan_out_stays_within_max_pods_and_starves_no_other_contract(ns):
    ns.contract("child", HOLD, worker={"maxPods": 2})
    parent = ns.contract("parent", FAN_OUT, delegates=("child",)).run(40)
    children = parent.children(40)
    eventually(lambda: len(ns.list("Pod", contract="child")) == 2, "two children to have pods")

    assert ns.contract("echo").run("served").result() == "served"

    assert len(ns.pod_history.names(contract="child")) == 2
    eventually(lambda: sum(child.status.get("reason") == "Queued" for child in children) == 38, "the rest to queue")


def test_max_pods_releases_an_idle_pod_for_work_that_waits(ns):
    contract = ns.contract("echo", worker={"maxPods": 1} | NEVER_IDLE)
    resident = contract.resident()
    assert resident.ask("first") == "first"

    assert contract.run("second").result() == "second"

    assert ns.pod_history.peak() == 1
    resident.sleeps("Idle")


def test_a_timeout_gives_partial_results_and_terminates_the_stragglers(ns):
    child = """
        async def on_input(ctx, input):
            if input == "slow":
                await hold(ctx)
            return input
    """
    ns.contract("child", child)
    parent = """
        async def on_input(ctx, input):
            quick, slow = await ctx.spawn("child", "quick"), await ctx.spawn("child", "slow")
            await quick.result()
            return [[exit.phase, exit.result] for exit in await ctx.gather([quick, slow], timeout="1s")]
    """
    process = ns.contract("parent", parent, delegates=("child",)).run()

    assert process.result() == [["Succeeded", "quick"], ["Terminated", None]]


@pytest.mark.parametrize("constraints", [{"maxDepth": 2}, {"budget": {"children": 2}}], ids=["maxDepth", "children"])
def test_a_contract_that_spawns_itself_without_end_is_stopped(ns, constraints):
    script = """
        async def on_input(ctx, input):
            (exit,) = await ctx.gather([await ctx.spawn("endless", None)])
            return exit.result or exit.reason
    """
    root = ns.contract("endless", script, delegates=("endless",), constraints=constraints).run()

    assert root.result() == "BudgetExceeded"
    assert len(ns.list("AgentProcess", root=root.name)) == 2


def test_a_process_that_wakes_itself_without_end_is_stopped_by_its_turns(ns):
    script = """
        async def on_input(ctx, input):
            ctx.set_alarm("1ms", "again")

        async def on_alarm(ctx, alarm):
            ctx.set_alarm("1ms", "again")
    """
    status = ns.contract("restless", script).run(budget={"turns": 4}).reaches("Terminated", "BudgetExceeded")

    assert status["limits"]["turns"] == status["usage"]["turns"] == 4

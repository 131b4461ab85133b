"""However a child ends, its parent hears of it once."""

from e2e.harness import HOLD, eventually

LISTENER = """
    async def on_input(ctx, input):
        ctx.state["exits"] = []
        for each in input["inputs"]:
            await ctx.spawn(input["contract"], each, key=each)
        ctx.state["expected"] = len(input["inputs"])

    async def on_child_exit(ctx, exit):
        ctx.state["exits"].append([exit.key, exit.phase, exit.reason])
        if len(ctx.state["exits"]) == ctx.state["expected"]:
            return sorted(ctx.state["exits"])
"""


def test_a_child_is_owned_by_its_parent_and_holds_its_own_contract(ns):
    ns.contract("echo")
    script = """
        async def on_input(ctx, input):
            return await (await ctx.spawn("echo", input)).result()
    """
    parent = ns.contract("parent", script, delegates=("echo",)).run("passed down")

    assert parent.result() == "passed down"

    child = parent.child().get()
    assert child["spec"]["contract"] == "echo"
    assert child["metadata"]["labels"]["procfab.dev/root"] == parent.name
    assert [owner["uid"] for owner in child["metadata"]["ownerReferences"]] == [parent.get()["metadata"]["uid"]]
    assert parent.status["children"] == {"active": 0, "succeeded": 1, "failed": 0}
    assert (parent.status["usage"]["children"], parent.status["usage"]["turns"]) == (1, 2)


def test_an_exit_during_the_turn_that_spawned_it_is_delivered_once(ns):
    ns.contract("echo")
    script = """
        async def on_input(ctx, input):
            if input == "spawn":
                await ctx.spawn("echo", "early")
                await hold(ctx)
            else:
                return ctx.state["results"]

        async def on_child_exit(ctx, exit):
            ctx.state.setdefault("results", []).append(exit.result)
    """
    parent = ns.contract("parent", script, delegates=("echo",)).resident()
    request = parent.send("spawn")
    parent.child().reaches("Succeeded")

    parent.held().release()

    request.reaches("Succeeded")
    assert parent.ask("report") == ["early"]


def test_a_parent_with_no_pod_hears_of_every_way_that_a_child_ends(ns):
    script = """
        async def on_input(ctx, input):
            if input == "over-budget":
                await ctx.spawn("child", "one too many")
            await hold(ctx)
            assert input != "fails"
    """
    ns.contract("child", script, delegates=("child",), constraints={"budget": {"children": 0}})
    fates = ["deleted", "fails", "over-budget", "succeeds", "terminated"]
    contract = ns.contract("parent", LISTENER, delegates=("child",), worker={"idleTimeout": "0s"})
    parent = contract.run({"contract": "child", "inputs": fates})
    children = {child.get()["spec"]["input"]: child for child in parent.children(len(fates))}
    children["over-budget"].ended()
    pods = [children[fate].held() for fate in ("fails", "succeeds")]
    parent.sleeps()

    children["deleted"].delete()
    children["terminated"].edit(terminate=True)
    for pod in pods:
        pod.release()

    assert parent.result() == [
        ["deleted", "Terminated", "Deleted"],
        ["fails", "Failed", "WorkerError"],
        ["over-budget", "Terminated", "BudgetExceeded"],
        ["succeeds", "Succeeded", "Completed"],
        ["terminated", "Terminated", "Requested"],
    ]


def test_an_awaited_exit_is_not_also_an_event(ns):
    ns.contract("echo")
    script = """
        async def on_input(ctx, input):
            if input == "spawn":
                return await (await ctx.spawn("echo", "awaited")).result()
            return ctx.state.get("events", 0)

        async def on_child_exit(ctx, exit):
            ctx.state["events"] = ctx.state.get("events", 0) + 1
    """
    parent = ns.contract("parent", script, delegates=("echo",)).resident()

    assert parent.ask("spawn") == "awaited"
    assert parent.ask("report") == 0


def test_a_child_that_outlives_the_answer_is_terminated_and_the_answer_stands(ns):
    ns.contract("slow", HOLD)
    script = """
        async def on_input(ctx, input):
            await ctx.spawn("slow", None)
            await hold(ctx)
            return "answered"

        async def on_child_exit(ctx, exit):
            return "too late"
    """
    parent = ns.contract("parent", script, delegates=("slow",)).run()
    child = parent.child()
    child_pod = child.held()

    parent.held().release()

    child.reaches("Terminated", "ParentEnded")
    child_pod.gone()
    assert parent.result() == "answered"


def test_a_spawn_that_is_not_granted_is_denied(ns):
    ns.contract("echo")
    script = """
        from procfab_worker import Denied

        async def on_input(ctx, input):
            try:
                await ctx.spawn("echo", None)
            except Denied as error:
                return str(error)
    """
    parent = ns.contract("parent", script).run()

    assert "delegates" in parent.result()
    assert parent.children() == []


def test_a_child_can_wake_its_sleeping_parent(ns):
    child = """
        async def on_input(ctx, input):
            await ctx.wake_parent("halfway", after="2s")
            await hold(ctx)
    """
    ns.contract("child", child)
    parent = """
        async def on_input(ctx, input):
            await ctx.spawn("child", None)

        async def on_alarm(ctx, alarm):
            return alarm.message
    """
    assert ns.contract("parent", parent, delegates=("child",), worker={"idleTimeout": "0s"}).run().result() == "halfway"


def test_reach_lists_every_contract_that_one_can_cause_to_run(ns):
    ns.contract("leaf")
    ns.contract("hook")
    ns.contract("other")
    middle = ns.contract("middle", delegates=("leaf",))
    top = ns.contract("top", delegates=("middle",), hooks={"endRequest": [{"contract": "hook"}]})
    eventually(lambda: top.status.get("reach") == ["hook", "leaf", "middle"], "the reach")

    middle.edit(capabilities={"delegates": [{"contract": "other"}]})

    eventually(lambda: top.status["reach"] == ["hook", "middle", "other"], "the reach to follow an edit further down")

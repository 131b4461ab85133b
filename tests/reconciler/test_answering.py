"""A process takes its input, runs once and leaves its answer."""

from e2e.harness import HOLD, Process, eventually
from tests.support.simulation import refuse


def test_an_answer_stands_though_its_pod_vanishes_before_the_status_is_written(ns):
    process = ns.contract("slow", HOLD).run(type="Scoped")
    message = process.send("kept")
    pod = process.held()
    refusal = refuse(ns, "UPDATE", "agentprocesses/status")

    pod.release()
    assert message.result() == "kept"
    assert process.status["phase"] == "Running"
    pod.kill()
    refusal.lift()

    assert process.result() == "kept"
    assert ns.pod_history.names() == {pod.name}


def test_awkward_json_reaches_the_status_exactly(ns):
    value = {"null": None, "nested": [[], [None, [1, 2.5]]], "text": "blåbær 日本語 🙂", "empty": {}}
    script = f"""
        async def on_input(ctx, input):
            return {value!r}
    """
    assert ns.contract("awkward", script).run().result() == value


def test_a_later_result_replaces_the_earlier_instead_of_blending_with_it(ns):
    resident = ns.contract("echo").resident()
    resident.ask({"first": 1})
    eventually(lambda: resident.status.get("result") == {"first": 1}, "the first result")

    resident.ask({"second": 2})

    eventually(lambda: resident.status["result"] == {"second": 2}, "the second result alone")


def test_megabytes_reach_the_parent_exactly_and_stay_out_of_the_status(ns):
    large = """
        VALUE = {"text": "æ" * 1_000_000, "odd": [None, 1.0, 2**70]}

        async def on_input(ctx, input):
            if input == "child":
                return VALUE
            received = await (await ctx.spawn("large", "child")).result()
            return received == VALUE and [repr(each) for each in received["odd"]]
    """
    parent = ns.contract("large", large, delegates=("large",)).run("parent")

    assert parent.result() == ["None", "1.0", str(2**70)]
    status = parent.child().reaches("Succeeded")
    assert "result" not in status
    assert status["resultBytes"] > 2_000_000


def test_a_name_used_again_is_a_new_process_whose_phases_only_move_forward(ns):
    history = ns.record("AgentProcess")
    contract = ns.contract("slow", HOLD)
    old_pod = contract.run("old", name="twice").held()

    Process(ns, "twice").delete()
    process = contract.run("new", name="twice")
    process.held(after=old_pod).release()

    assert process.result() == "new"
    old_pod.gone()
    uid = process.get()["metadata"]["uid"]
    statuses = [version.get("status", {}) for version in history.versions() if version["metadata"]["uid"] == uid]
    phases = [status["phase"] for status in statuses if "phase" in status]
    assert phases == sorted(phases, key=["Pending", "Running", "Succeeded"].index)
    assert old_pod.name not in {status.get("pod") for status in statuses}

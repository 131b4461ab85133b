"""A resident costs no pod between requests, and loses no message."""

import time

from e2e.harness import HOLD, eventually

TALLY = """
    async def on_input(ctx, input):
        ctx.state.setdefault("seen", []).append(input)
        return ctx.state["seen"]
"""


def test_a_resident_with_no_request_is_idle_with_no_pod_and_no_hook(ns):
    ns.contract("hook")
    resident = ns.contract("tally", TALLY, hooks={"endRequest": [{"contract": "hook"}]}).resident()

    resident.reaches("Idle")

    assert resident.conditions["Ready"]
    assert ns.contract("echo").run("later").result() == "later"
    assert ns.pod_history.names(process=resident.name) == set()
    assert resident.children() == []


def test_fifty_messages_wake_one_pod_and_are_handled_once_each_in_order(ns):
    resident = ns.contract("tally", TALLY).resident("before", idleTimeout="0s")
    eventually(lambda: "lastRequest" in resident.status, "the first request to end")
    resident.sleeps("Idle")
    resident.edit(idleTimeout="1h")
    eventually(lambda: resident.status["observedGeneration"] == 2, "the edit to be seen")

    messages = [resident.send(number) for number in range(50)]

    assert [message.result() for message in messages] == [["before", *range(n + 1)] for n in range(50)]
    assert len(ns.pod_history.names()) == 2


def test_a_message_that_lands_as_the_pod_is_released_is_answered(ns):
    resident = ns.contract("tally", TALLY).resident(idleTimeout="300ms")
    delays = [0, 0.1, 0.2, 0.3, 0.4]

    for delay in delays:
        time.sleep(delay)  # spreads the messages around the moment of release
        seen = resident.ask(delay)

    assert seen == delays


def test_a_message_that_lands_as_the_process_completes_is_answered_or_refused(ns):
    script = """
        async def on_input(ctx, input):
            if input == "first":
                await hold(ctx)
            return input
    """
    process = ns.contract("brief", script).run("first", type="Scoped")
    process.held().release()

    messages = []
    for number in range(6):
        messages.append(process.send(number))
        time.sleep(0.02 * 2**number)  # spreads the messages around the moment of completion

    for number, message in enumerate(messages):
        status = message.ended()
        assert status.get("result") == number or (status["phase"], status["reason"]) == ("Failed", "ProcessEnded")
    process.reaches("Succeeded")
    assert process.name in process.send("late").reaches("Failed", "ProcessEnded")["message"]


def test_an_ephemeral_process_takes_no_message(ns):
    process = ns.contract("slow", HOLD).run("only this")
    pod = process.held()

    process.send("more").reaches("Failed", "NotAccepting")

    pod.release()
    assert process.result() == "only this"


def test_a_turn_longer_than_the_idle_timeout_is_not_cut_off(ns):
    script = """
        async def on_input(ctx, input):
            await asyncio.sleep(3)
            return POD
    """
    resident = ns.contract("slow", script, worker={"idleTimeout": "1s"}).resident()

    assert {resident.ask()} == ns.pod_history.names()
    resident.sleeps("Idle")


def test_deleting_a_message_cancels_its_request_and_the_resident_lives(ns):
    script = """
        async def on_input(ctx, input):
            ctx.state.setdefault("seen", []).append(input)
            if input == "running":
                await hold(ctx)
            return ctx.state["seen"]
    """
    resident = ns.contract("tally", script).resident()
    running = resident.send("running")
    resident.held()
    queued = resident.send("queued")
    queued.reaches("Pending", "Queued")

    queued.delete()
    kept = resident.send("kept")
    kept.reaches("Pending", "Queued")
    running.delete()

    assert kept.result() == ["kept"]


def test_a_resident_expires_after_so_long_without_a_request(ns):
    resident = ns.contract("tally", TALLY).resident("only", expireAfterIdle="2s")

    assert resident.reaches("Succeeded")["result"] == ["only"]
    resident.loses_its_pod()


def test_an_edit_to_the_contract_reaches_the_next_request_on_a_new_pod(ns):
    script = """
        async def on_input(ctx, input):
            if input == "open":
                await hold(ctx)
            ctx.state.setdefault("tasks", []).append(ctx.task)
            return {"tasks": ctx.state["tasks"], "pod": POD}
    """
    contract = ns.contract("edited", script, task="old")
    resident = contract.resident()
    open_request = resident.send("open")
    first = resident.held()

    contract.edit(task="new")
    contract.verdict()
    first.kill()  # even a new pod serves the open request under the old contract
    second = resident.held(after=first)
    second.release()

    assert open_request.result() == {"tasks": ["old"], "pod": second.name}
    answer = resident.ask("next")
    assert answer["tasks"] == ["old", "new"]
    assert answer["pod"] != second.name

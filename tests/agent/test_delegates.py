"""Delegates are tools whose calls are child processes."""

import json

import pytest

from procfab_worker.runners.agent import prompts
from procfab_worker.testing import Calls, Harness
from tests.agent.rig import AGENT, call, calls, says
from tests.support.handlers import broken
from tests.support.world import RESIDENT

JOB = {"type": "object", "required": ["takes"], "properties": {"takes": {"type": "string"}}}
HELPER = {"delegates": [{"contract": "helper"}]}


async def work(ctx, input):
    if "warn" in input:
        await ctx.wake_parent(input["warn"], after="1m")
    await ctx.sleep(input["takes"])
    return f"took {input['takes']}"


@pytest.fixture(autouse=True)
async def helper(world):
    await world.contract("helper", work, task="Take your time.", context={"inputSchema": JOB})


def delegate(takes, **more):
    return call("delegate_helper", takes=takes, **more)


async def test_it_hibernates_while_children_run_and_then_has_their_answers_as_results(rig, world, model):
    await rig.agent(
        calls(delegate("20m"), delegate("10m"), delegate("10m")), says("All in."), model=model, grants=HELPER
    )
    await world.start("agent")
    await world.wait("15m")

    status = await world.status("agent")
    assert (status.phase, status.pod, status.children.succeeded, len(rig.sent)) == ("Hibernating", None, 2, 1)
    assert rig.offered()["delegate_helper"] == JOB
    assert "Take your time." in json.dumps(rig.sent[0]["tools"])

    await world.wait("5m")

    assert (await rig.ended()).result == "All in."
    assert (rig.results(), len(rig.sent)) == (["took 20m", "took 10m", "took 10m"], 2)


async def test_a_child_that_fails_or_is_given_bad_input_is_an_error_for_the_model(rig, world):
    await world.contract("flaky", broken)
    grants = {"delegates": [{"contract": "helper"}, {"contract": "flaky"}]}
    await rig.agent(calls(call("delegate_flaky", input="go"), call("delegate_helper")), grants=grants)

    assert (await rig.run()).result == "ok"

    failed, refused = rig.results()
    assert failed == "Error: WorkerError: ValueError: no good"
    assert refused.startswith("Error: InvalidInput:")


async def test_a_delegating_agent_tells_its_child_nothing_but_the_input(rig):
    await rig.agent(name="junior", task="Count.")
    step = calls(call("delegate_junior", input="these"))
    await rig.agent(step, task="A private plan.", grants={"delegates": [{"contract": "junior"}]})

    await rig.run("a private input")

    assert (rig.system(1), rig.transcript(1)) == ("Count.", [("user", "these")])


async def test_a_resident_answers_others_while_children_run_and_keeps_the_threads_apart(rig, world, model):
    steps = calls(delegate("20m")), calls(delegate("10m")), says("C done"), says("B done"), says("A done")
    await rig.agent(*steps, model=model, grants=HELPER)
    await world.start("agent", **RESIDENT)
    a, b = await world.send("agent", "job A", "job B")

    assert (await world.ask("agent", "job C")).result == "C done"
    note = "\n\n[Note] You are still working on these earlier requests, and will answer them separately:\n- job A"
    assert rig.transcript() == [("user", f"job C{note}\n- job B")]

    await world.wait("20m")

    assert [(await world.message(id)).result for id in (a, b)] == ["A done", "B done"]
    exchange_c = [("user", f"job C{note}\n- job B"), ("assistant", "C done")]
    exchange_b = [("user", f"job B{note}"), ("call", "delegate_helper"), ("result", "took 10m")]
    exchange_a = [("user", "job A"), ("call", "delegate_helper"), ("result", "took 20m")]
    assert rig.transcript(3) == exchange_c + exchange_b
    assert rig.transcript(4) == [
        *exchange_c,
        *exchange_b,
        ("assistant", "B done"),
        *exchange_a,
        ("user", prompts.AS_USUAL),
    ]
    assert len({rig.system(n) for n in range(5)}) == 1


async def test_a_withdrawn_request_leaves_a_valid_conversation(rig, world, model):
    await rig.agent(calls(delegate("20m")), model=model, grants=HELPER)
    await world.start("agent", **RESIDENT)
    await world.withdraw(await world.send("agent", "job A"))

    await world.ask("agent", "job B")

    assert rig.transcript()[2:] == [
        ("result", "Stopped before it finished."),
        ("assistant", "(This request ended before it was answered.)"),
        ("user", "job B"),
    ]
    assert "separately" not in str(rig.sent[-1])


async def test_a_child_can_wake_the_agent_before_it_ends(rig, world, model):
    await rig.agent(
        calls(delegate("20m", warn="slow going")), says("Noted."), says("Done."), model=model, grants=HELPER
    )
    await world.start("agent")

    await world.wait("20m")

    assert (await rig.ended()).result == "Done."
    _, _, running, message, _, news = rig.transcript()
    assert running[1].startswith("Still running")
    assert message == ("user", "A message has come: slow going")
    assert news[1].endswith("has finished:\ntook 20m")


async def test_a_retry_does_not_run_again_a_child_that_succeeded(rig, world):
    step = calls(delegate("1s"))
    await rig.agent(step, {"status": 400}, step, says("Done."), grants=HELPER, failure={"retries": 1})
    await world.start("agent")

    await world.wait("1m")

    assert (await rig.ended()).result == "Done."
    assert rig.results()[-1] == "took 1s"
    assert len(await world.children("agent")) == 1


def test_an_input_schema_that_is_no_object_is_wrapped_in_one():
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    granted = {"delegates": [{"name": "sum", "task": "Add.", "inputSchema": schema}]}
    replies = [Calls("delegate_sum", input=[1, 2]), "3"]
    agent = Harness(AGENT, models={"m": replies}, children={"sum": sum}, capabilities=granted, replay=True)

    agent.send()

    parameters = agent.chats[0]["tools"][0]["function"]["parameters"]
    assert (parameters["properties"]["input"]["type"], parameters["$defs"]) == ("array", schema["$defs"])
    assert [child.input for child in agent.spawned] == [[1, 2]]

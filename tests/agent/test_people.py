"""The agent waits for people without a pod, and picks up where it was."""

import pytest

from procfab.kernel.commands import decisions
from tests.agent.rig import call, calls, says
from tests.support.handlers import echo
from tests.support.world import NAMESPACE


async def decide_next_day(world, **decision):
    """Returns the one question that was waiting."""
    await world.wait("20h")
    assert not world.pods
    (question,) = await world.decisions()
    await world.kernel.run(decisions.decide, NAMESPACE, question["process"], "on-call", **decision)
    return question


async def test_a_question_is_answered_to_the_model(rig, world):
    await rig.agent(calls(call("ask_person", question="Where?", options=["eu", "us"])))
    await world.start("agent")

    question = await decide_next_day(world, approve=True, answer="eu")

    assert (await rig.ended()).result == "ok"
    assert (question["subject"], rig.results()) == ({"question": "Where?", "options": ["eu", "us"]}, ["eu"])
    assert len(rig.sent) == 2


@pytest.mark.parametrize("approve", [True, False])
async def test_a_tool_that_needs_approval_is_not_called_before_it(rig, world, approve):
    kit = await rig.tools()
    await rig.agent(calls(call("kit__echo", text="hi")), grants={"tools": [{"server": "kit", "approve": ["echo"]}]})
    await world.start("agent")
    assert kit.calls == []

    await decide_next_day(world, approve=approve)

    assert (await rig.ended()).usage.turns == 1
    (result,) = rig.results()
    assert (result == "hi", "denied by on-call" in result, len(kit.calls)) == (approve, not approve, approve)


@pytest.mark.parametrize(("approve", "heard"), [(True, "fix it"), (False, "Error: Denied")])
async def test_a_delegate_that_needs_approval_is_waited_for(rig, world, approve, heard):
    await world.contract("fix", echo)
    grants = {"delegates": [{"contract": "fix", "approve": True}]}
    await rig.agent(calls(call("delegate_fix", input="fix it")), grants=grants)
    await world.start("agent")

    await decide_next_day(world, approve=approve)

    await rig.ended()
    assert rig.results()[0].startswith(heard)


async def test_after_a_budget_is_extended_it_goes_on_and_repeats_no_call(rig, world):
    spends = calls(call("set_alarm", when="bad"), usage={"input": 4900})
    limits = {"constraints": {"budget": {"tokens": 5000}}, "failure": {"onBudget": "Escalate"}}
    await rig.agent(spends, says("Done."), **limits)
    await world.start("agent")

    await decide_next_day(world, approve=True)

    status = await rig.ended()
    assert (status.result, status.attempts, len(rig.sent)) == ("Done.", 1, 2)

"""The agent's calls to MCP tools: quick, slow, broken, and cut short by a crash."""

import re

import pytest

from procfab.kernel.calls import tool_calls
from procfab.model.records import Call
from procfab_worker.testing import Calls, Fails, Harness, Succeeds
from tests.agent.rig import AGENT, call, calls, says


async def test_a_quick_tool_gives_one_result_and_no_second_turn(rig, model):
    await rig.tools()
    await rig.agent(calls(call("kit__add", a=1, b=2), text="Adding."), says("3"), model=model, tools=["add"])

    status = await rig.run("1+2")

    assert (status.result, status.usage.turns, status.usage.tool_calls) == ("3", 1, 1)
    assert rig.transcript()[1:] == [("assistant", "Adding."), ("call", "kit__add"), ("result", '{"sum": 3}')]
    assert [name for name in rig.offered() if name.startswith("kit")] == ["kit__add"]
    assert await rig.output() == "Adding.\n\n3"


async def test_the_calls_of_one_reply_run_at_once(rig, model):
    await rig.tools()
    step = calls(call("kit__hold"), call("kit__echo", text="a"), call("kit__release"))
    await rig.agent(step, model=model, tools=["*"])

    assert (await rig.run()).usage.turns == 1
    assert rig.results() == ["done", "a", "done"]


async def test_a_slow_tool_goes_to_the_background_and_its_result_is_one_later_turn(rig, world, model):
    kit = await rig.tools()
    await rig.agent(calls(call("kit__hold")), says("Waiting."), says("Finished."), model=model, tools=["hold"])
    await world.start("agent")
    await rig.until(lambda: kit.calls)

    await world.wait("2m")

    waiting = await world.status("agent")
    assert (waiting.phase, waiting.pod) == ("Hibernating", None)
    assert "poll" in rig.offered()
    id = re.search(r"with id (\w+)", rig.results()[0])[1]

    kit.released.set()
    status = await rig.ended()

    assert (status.result, status.usage.turns, kit.calls) == ("Finished.", 2, ["hold"])
    assert rig.transcript()[-1] == ("user", f"The call to kit__hold with id {id} has finished:\ndone")


@pytest.mark.parametrize(
    ("ending", "heard"), [(Succeeds("built", after=15), "built"), (Fails("it broke", after=15), "Error: it broke")]
)
def test_a_result_taken_by_polling_does_not_come_again(ending, heard):
    poll = Calls("poll", id="call-1")
    replies = [Calls("ci__build"), poll, Calls("ci__pause"), poll, Calls("ci__pause"), "over"]
    tools = {"ci/build": ending, "ci/pause": Succeeds("paused", after=9)}
    agent = Harness(AGENT, models={"m": replies}, tools=tools, resident=True, replay=True)

    assert agent.send() == "over"

    results = [message["content"] for message in agent.chats[-1]["messages"] if message["role"] == "tool"]
    assert results[1:] == ["Still running. Reply to wait for it.", "paused", heard, "paused"]
    assert agent.advance("1h") == []


def test_a_background_failure_arrives_as_a_turn():
    tools = {"ci/build": Fails("it broke", after="1h")}
    agent = Harness(AGENT, models={"m": [Calls("ci__build"), "", "failed"]}, tools=tools, replay=True)
    assert agent.send() == "failed"
    assert agent.chats[-1]["messages"][-1]["content"].endswith("has finished:\nError: it broke")


async def test_a_crash_during_a_tool_call_repeats_nothing(rig, world, model):
    kit = await rig.tools()
    steps = calls(call("kit__echo", text="a"), text="First."), calls(call("kit__hold"))
    await rig.agent(*steps, says("Done."), model=model, tools=["*"])
    await world.start("agent")
    await rig.until(lambda: "hold" in kit.calls)

    await world.lose_pod("agent")
    kit.released.set()
    status = await rig.ended()

    assert (status.result, status.attempts, len(rig.sent), kit.calls) == ("Done.", 1, 3, ["echo", "hold"])
    assert rig.results() == ["a", "done"]
    assert await rig.output() == "First.\n\nDone."


async def test_a_call_whose_outcome_was_lost_is_answered_as_unknown(rig, world, model):
    kit = await rig.tools()
    await rig.agent(calls(call("kit__hold")), model=model, tools=["hold"])
    await world.start("agent")
    await rig.until(lambda: kit.calls)

    (open_call,) = await world.find(Call)
    await world.kernel.run(tool_calls.finish, open_call.id, tool_calls.Failure("OutcomeUnknown", "it was cut off"))

    assert (await rig.ended()).result == "ok"
    assert rig.results()[0].startswith("Outcome unknown: it was cut off. Check whether")
    assert kit.calls == ["hold"]


async def test_mistakes_and_failures_go_back_to_the_model(rig, model):
    kit = await rig.tools()
    bad_json = {"name": "kit__echo", "arguments": '{"text": oops'}
    step = calls(bad_json, call("kit__add", a=1, b=1), call("kit__fail"), call("kit__reject"), call("set_alarm", at=1))
    await rig.agent(step, model=model, tools=["echo", "fail", "reject"])

    assert (await rig.run()).result == "ok"

    not_json, not_granted, failed, rejected, misspelt = rig.results()
    assert not_json == 'Error: the arguments must be one JSON object. You wrote: {"text": oops'
    assert not_granted.startswith('Error: there is no tool "kit__add". You have: kit__echo,')
    assert failed == "Error: the disk is full"
    assert "cannot do reject" in rejected
    assert misspelt == 'Error: there is no argument "at"; use when, note'
    assert sorted(kit.calls) == ["fail", "reject"]


@pytest.mark.parametrize("schema", [None, {"type": "string"}], ids=["streamed", "whole"])
@pytest.mark.parametrize("id", [None, "same"])
async def test_a_server_that_leaves_out_ids_and_finish_reasons_is_understood(rig, schema, id):
    await rig.tools()
    step = calls(call("kit__echo", text="a") | {"id": id}, call("echo", text="b") | {"id": id}, finish="")
    await rig.agent(step, says("fine", finish=""), tools=["echo"], output={"schema": schema})

    assert (await rig.run()).result == "fine"
    assert rig.results() == ["a", "b"]


async def test_megabytes_from_a_tool_are_cut_visibly(rig):
    await rig.tools()
    await rig.agent(calls(call("kit__big", text="é123", times=400_000)), tools=["big"])

    await rig.run()

    (result,) = rig.results()
    head, gone, tail = re.fullmatch(r"(.*)\n\[\.\.\. (\d+) characters cut \.\.\.\]\n(.*)", result).groups()
    assert len(head) + int(gone) + len(tail) == 1_600_000
    assert len(result.encode()) < 66_000


async def test_a_tool_server_that_is_down_is_mentioned_and_stops_nothing(rig):
    await rig.agent(tools=["*"])
    assert (await rig.run()).result == "ok"
    assert "These tool servers cannot be used now:\n- kit: " in rig.transcript()[0][1]
    assert rig.system() == "agent"


async def test_a_resident_is_told_once_that_its_tool_server_is_back(rig, world):
    await rig.agent(tools=["*"])
    await world.start("agent", type="Scoped", resident=True)
    await world.ask("agent", "one")
    await rig.tools()

    for words in ("two", "three"):
        await world.ask("agent", words)

    said = [text for role, text in rig.transcript() if role == "user"]
    assert said[1].startswith("two\n\n[Note] All of your tools can be used now") and said[2] == "three"


@pytest.mark.parametrize("tool", ["a__b", "delegate_c"])
def test_a_model_that_goes_round_in_circles_is_made_to_answer(tool):
    models = {"m": lambda request: Calls(tool) if "tools" in request else "enough"}
    agent = Harness(AGENT, models=models, tools={"a/b": "same"}, children={"c": "same"})
    assert agent.send() == "enough"
    assert len(agent.tool_calls + agent.spawned) == 3


def test_any_tool_name_becomes_one_that_providers_take():
    names = ["s/a.b", "s/a_b", "s/" + "x" * 100, "s/" + "x" * 101]

    def call_all(request):
        offered = [tool["function"]["name"] for tool in request["tools"][:4]]
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in offered)
        return [Calls(name) for name in offered]

    agent = Harness(AGENT, models={"m": [call_all, "done"]}, tools=dict.fromkeys(names, "ok"))
    agent.send()
    assert [name for name, _ in agent.tool_calls] == names


@pytest.mark.parametrize(
    ("person", "heard"), [(Succeeds("eu", after="3h"), "eu"), (Fails("not now"), "Error: not now")]
)
def test_it_asks_a_person(person, heard):
    replies = [Calls("ask_person", question="Where?", options=["eu", "us"]), "thanks"]
    agent = Harness(AGENT, models={"m": replies}, person=person, replay=True)

    assert agent.send() == "thanks"
    assert agent.questions == [("Where?", ["eu", "us"])]
    assert agent.chats[-1]["messages"][-1]["content"] == heard


async def test_it_waits_for_its_alarm_without_a_pod(rig, world):
    await rig.agent(calls(call("set_alarm", when="30m", note="look again")), says("Later."), says("Healthy."))
    await world.start("agent")
    await world.wait("29m")
    waiting = await world.status("agent")
    assert (waiting.phase, waiting.pod, waiting.progress) == ("Hibernating", None, "waiting for an alarm")

    await world.wait("1m")

    assert (await rig.ended()).result == "Healthy."
    assert rig.transcript()[-1] == ("user", "Your alarm rings: look again")


def test_a_resident_answers_before_its_alarms_and_can_cancel_one_later():
    two = [Calls("set_alarm", when="1h", note="tea"), Calls("set_alarm", when="2h", note="gym")]
    replies = [two, "Will do.", Calls("cancel_alarm", id="1.2"), "No gym.", "Tea!"]
    agent = Harness(AGENT, models={"m": replies}, resident=True, replay=True)

    assert (agent.send("Remind me."), agent.send("Not the gym.")) == ("Will do.", "No gym.")
    assert agent.advance("1d") == ["Tea!"]
    assert all(chat["tools"] == agent.chats[0]["tools"] for chat in agent.chats)

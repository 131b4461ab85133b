"""Conversations that an earlier release's built-in agent began go on, with a provider that checks their thinking."""

import asyncio
import json
from pathlib import Path

import pytest

from procfab.kernel.commands import decisions
from tests.agent.rig import Rig, call, calls, says
from tests.support.world import World
from tests.upgrade.conversations import recall
from tests.upgrade.save import NAMESPACE

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("schema-*/model-calls.jsonl"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture
def signed(sample):
    return [json.loads(line) for line in (sample / "model-calls.jsonl").read_text().splitlines()]


@pytest.fixture
async def rig(world, signed, tmp_path, monkeypatch):
    monkeypatch.setattr(World, "at", lambda _: world)
    async with Rig.serving(tmp_path) as rig:
        recall(rig.provider, signed)
        yield rig


@pytest.fixture
async def kit(rig):
    return await rig.tools()


def served(rig):
    return [each for each in rig.provider.calls if "refusal" not in each]


async def answer_to(rig, input):
    message = await rig.world.send("resident", input)
    async with asyncio.timeout(60):
        while not (status := await rig.world.message(message)).finished_at:
            await rig.world.catch_up()
    return status.result


async def test_a_resident_answers_its_next_messages_and_its_alarm_rings(rig, world, kit, signed):
    rig.provider.script(calls(call("kit__add", a=1234, b=1)), says("It is 1235."), says("Not yet."), says("Tea!"))

    assert await answer_to(rig, "Add 1.") == "It is 1235."
    assert await answer_to(rig, "Is it time?") == "Not yet."
    await world.wait("3h")

    assert (await world.status("resident")).result == "Tea!"
    assert [words for role, words in rig.transcript() if role != "result"] == [
        *("Add 1200 and 34.", "kit__add", "It is 1234.", "Remind me of tea.", "set_alarm", "I will."),
        *("Add 1.", "kit__add", "It is 1235.", "Is it time?", "Not yet.", "Your alarm rings: tea time"),
    ]
    assert json.loads(rig.results()[0]) == {"sum": 1234}
    assert (len(served(rig)), kit.calls) == (4, ["add"])
    # The saved thinking does not say what it is bound to, so it takes one refusal to find that it is stale.
    assert signed[0]["echo"] in json.dumps(rig.sent[0])
    assert rig.provider.refusals == ["thinking_binding"]


async def test_a_parked_turn_ends_when_the_person_answers_and_repeats_nothing(rig, world, kit):
    rig.provider.script(says("5678 euros."))
    (question,) = [each for each in await world.decisions() if each["process"] == "parked"]
    before = (await world.status("parked")).usage

    await world.kernel.run(decisions.decide, NAMESPACE, "parked", "on-call", approve=True, answer="euros")

    status = await rig.ended("parked")
    assert question["subject"]["question"] == "Which currency?"
    assert (status.result, status.attempts, status.usage.turns) == ("5678 euros.", 1, 1)
    assert rig.transcript()[1:] == [
        *(("call", "kit__add"), ("result", '{"sum": 5678}')),
        *(("call", "ask_person"), ("result", "euros")),
    ]
    (last,) = served(rig)
    assert status.usage.tokens == before.tokens + last["usage"]["prompt"] + last["usage"]["output"]
    assert (kit.calls, status.usage.tool_calls) == ([], 1)
    kinds = [entry.kind for entry in await world.journal("parked")]
    assert [kinds.count(kind) for kind in ("chat", "tool", "escalate")] == [3, 1, 1]
    assert rig.provider.refusals in ([], ["thinking_binding"])  # if the prompt has changed since the release

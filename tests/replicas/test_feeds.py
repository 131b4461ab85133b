"""A console at one replica sees what another commits."""

from procfab.kernel.calls import model_calls
from procfab.model.spend import Quote
from procfab.services import feeds
from tests.support.feeds import backend_of, changes, timeline
from tests.support.models import caller_of
from tests.support.world import RESIDENT, hang


async def asks(ctx, input):
    await ctx.escalate("May I?")


async def parent(ctx, input):
    await ctx.spawn("asks")
    await hang()


async def test_runs_decisions_children_and_model_calls_are_pushed_at_another_replica(world, other, monkeypatch):
    monkeypatch.setattr(feeds, "PACE", 0.005)
    await world.contract("asks", asks)
    await world.contract("parent", parent, delegates=["asks"], capabilities={"models": ["gpt"]})
    await world.start("parent", **RESIDENT)
    backend = backend_of(other)
    async with changes(backend) as runs, timeline(backend, await world.process("parent")) as family:
        await world.send("parent", None)
        await runs.until(lambda: runs.open == 1 and runs.rows.get("parent", {}).get("state") == "waiting")
        await family.until(lambda: [family.kinds(name) for name in family.rows] == [["working"], ["person"]])
        world.now += 1
        quote = Quote("gpt", None, 100, 100, 100, False)
        await world.kernel.run(model_calls.reserve, await caller_of(world, "parent"), "call", quote)
        await family.until(lambda: family.kinds("parent") == ["working", "model"])

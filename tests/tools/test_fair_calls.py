"""Tool calls run in their namespace's lane, and those with large arguments take turns."""

import asyncio
import json

import pytest

from procfab.fairness import lanes
from procfab.fairness.memory import MemoryBudget
from procfab.gateway.models.provider import ANSWER_MEMORY
from procfab.gateway.tools import runner as runner_module
from procfab.gateway.tools.runner import Runner
from procfab.kernel.calls.tool_calls import Result
from procfab.model.records import Call
from tests.support.models import until
from tests.tools.rig import ended, granting

LARGE = 300_000


class Held:
    """Servers whose calls end when they are let go."""

    def __init__(self):
        self.begun, self.release = [], asyncio.Event()

    async def call(self, job, room):
        self.begun.append((lanes.current(), len(json.loads(job.arguments)["text"])))
        await self.release.wait()
        return Result(b'{"content":[],"isError":false}', False)


async def calls(ctx, sizes):
    return len(await asyncio.gather(*(ctx.call_tool("kit", "echo", {"text": "x" * size}) for size in sizes)))


@pytest.mark.parametrize("count", [3, 30])
async def test_large_arguments_wait_in_the_store_and_hold_up_no_small_call(world, monkeypatch, count):
    monkeypatch.setattr(runner_module, "ARGUMENT_MEMORY", 2 * LARGE)
    monkeypatch.setattr(runner_module, "CALLS_PER_SERVER", 2)
    await world.contract("c", calls, capabilities=granting("*"))

    async def two_have_begun():
        return len(servers.begun) >= 2

    async with Runner(world.kernel, servers := Held(), MemoryBudget(ANSWER_MEMORY)):
        await world.start("c", input=[*[LARGE] * count, 1])
        await until(two_have_begun)
        assert sorted(servers.begun) == [("team", 1), ("team", LARGE)]
        assert len(await world.find(Call, runner=None)) == count - 1
        servers.release.set()
        assert (await ended(world, "c")).result == count + 1
    assert len(servers.begun) == count + 1


async def test_large_calls_to_a_slow_server_hold_up_none_to_another(world, monkeypatch):
    async def both(ctx, input):
        servers = ["kit"] * 5 + ["other"]
        await asyncio.gather(*(ctx.call_tool(name, "echo", {"text": "x" * (LARGE + len(name))}) for name in servers))

    async def the_other_has_begun():
        return ("team", LARGE + len("other")) in servers.begun

    monkeypatch.setattr(runner_module, "ARGUMENT_MEMORY", 4 * LARGE)
    await world.contract("c", both, capabilities={"tools": [{"server": s, "allow": ["*"]} for s in ("kit", "other")]})
    async with Runner(world.kernel, servers := Held(), MemoryBudget(ANSWER_MEMORY)):
        await world.start("c")
        await until(the_other_has_begun)
        assert len(servers.begun) <= 3
        servers.release.set()
        assert (await ended(world, "c")).phase == "Succeeded"

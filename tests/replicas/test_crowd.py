"""Many workers at once, whose every call goes to one of three replicas by chance. All counts must come out exact."""

import asyncio
import json
import random

import pytest

from procfab.kernel.calls import model_calls
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.observe import processes
from procfab.kernel.worker.service import WorkerService
from procfab.model.process import ProcessSpec
from procfab.model.records import Pod, Process, SpendBucket
from procfab.rules.reservations import Fit
from tests.support import invariants
from tests.support.handlers import count
from tests.support.races import QUOTE, settle
from tests.support.world import NAMESPACE, current_pod

pytestmark = pytest.mark.slow

PARENTS, CHILDREN, MAX_PODS = 4, 5, 3


@pytest.mark.parametrize("reuse", ["None", "Siblings"])
async def test_exits_asks_spend_and_max_pods_are_exact(replicas, world, reuse):
    chance, kernels = random.Random(1), [world.kernel, await replicas.add(), await replicas.add()]
    services = [WorkerService(kernel, Wakeups(kernel)) for kernel in kernels]

    async def call(caller, name, body):
        return await world.parsed(await chance.choice(services).call(caller, name, json.dumps(body).encode()))

    async def spend():
        caller = current_pod().caller
        id = f"{caller.name}/{caller.reuses}"
        assert isinstance(await chance.choice(kernels).run(model_calls.reserve, caller, id, QUOTE), Fit)
        await chance.choice(kernels).run(*settle(id, 7))

    async def child(ctx, _):
        await ctx.step("spend", spend)
        return await ctx.ask("counter")

    async def parent(ctx, _):
        return [exit.result for exit in await ctx.gather([await ctx.spawn("child") for _ in range(CHILDREN)])]

    world.call, world.can_clean = call, True
    await world.contract("counter", count)
    await world.start("counter", type="Specialist")
    daily, worker = {"dailyBudget": {"tokens": 10**6}}, {"maxPods": MAX_PODS, "reuse": reuse}
    await world.contract("child", child, worker=worker, constraints=daily, capabilities={"specialists": ["counter"]})
    await world.contract("parent", parent, delegates=["child"])
    for number in range(PARENTS):
        seen = processes.ObservedProcess(NAMESPACE, f"p{number}", f"p{number}", 1, ProcessSpec(contract="parent"))
        await world.kernel.run(processes.observe, seen)

    while await world.find(Process, contract="parent", finished_at=None):
        await world._play_kubernetes()
        assert len(await world.find(Pod, contract="child")) <= MAX_PODS
        await asyncio.sleep(0.005)

    ended = [await world.status(f"p{number}") for number in range(PARENTS)]
    assert sorted(len(answer) for status in ended for answer in status.result) == list(range(1, PARENTS * CHILDREN + 1))
    assert {(status.usage.tokens, status.children.succeeded) for status in ended} == {(7 * CHILDREN, CHILDREN)}
    spent = {bucket.contract: (bucket.tokens, bucket.reserved_tokens) for bucket in await world.find(SpendBucket)}
    assert spent == dict.fromkeys(("team/child", "team/parent"), (7 * PARENTS * CHILDREN, 0))
    await world.kernel.run(invariants.check, invariants.History())

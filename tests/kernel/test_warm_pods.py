import asyncio

import pytest

from procfab.kernel.calls import model_calls
from procfab.kernel.lifecycle import attempts
from procfab.kernel.observe import contracts
from procfab.kernel.pods import identity
from procfab.kernel.txn.domain_events import PodStarted
from procfab.model.reasons import Cause
from procfab.model.records import Pod
from procfab.rules.failure import Crashed
from tests.support.handlers import count, echo, outcome, stuck
from tests.support.world import NAMESPACE, RESIDENT


async def unclaimed(world):
    return {pod.name for pod in await world.find(Pod, process=None, fenced_at=None)}


@pytest.fixture
def starts(world):
    seen = []
    world.kernel.commit_listeners.append(
        lambda changes: seen.extend(f.was_warm for f in changes.domain_events if isinstance(f, PodStarted))
    )
    return seen


async def test_a_process_takes_a_warm_pod_once_and_the_pool_refills_afterwards(world, starts):
    await world.contract("stuck", stuck, worker={"warm": 2})
    pool = await unclaimed(world)
    pod = (await world.start("stuck")).pod
    assert (len(pool), await unclaimed(world), starts) == (2, pool - {pod}, [True])
    await world.delete("stuck")
    await world.wait("1s")
    assert len(refilled := await unclaimed(world)) == 2
    assert pod not in refilled


async def test_of_two_processes_that_race_for_one_warm_pod_one_gets_it_and_the_other_starts_cold(world, starts):
    await world.contract("stuck", stuck, worker={"warm": 1})
    statuses = await asyncio.gather(world.start("a", "stuck"), world.start("b", "stuck"))
    assert (sorted(starts), len({status.pod for status in statuses})) == ([False, True], 2)


async def test_warm_pods_serve_spawns_and_wake_ups(world, starts):
    async def parent(ctx, input):
        return await count(ctx, await (await ctx.spawn("echo", input)).result())

    await world.contract("echo", echo, worker={"warm": 1})
    await world.contract("parent", parent, delegates=["echo"], worker={"warm": 1})
    await world.start("parent", input="a", **RESIDENT)
    await world.wait("5m")
    assert ((await world.ask("parent", "b")).result, starts) == (["a", "b"], [True] * 4)


async def test_an_unclaimed_pod_can_use_nothing(world):
    await world.contract("echo", echo, worker={"warm": 1}, capabilities={"models": ["fast"]})
    (pod,) = world.pods.values()
    with pytest.raises(identity.Fenced, match="until a process claims it"):
        await world.kernel.run(model_calls.grant, pod.caller)
    with pytest.raises(identity.Fenced):
        await world.call(pod.caller, "commit", {"turn": "any"})


async def test_the_pool_rolls_with_the_contract_and_goes_with_it(world):
    await world.contract("task", lambda ctx, input: ctx.task, task="old", worker={"warm": 2})
    old = await unclaimed(world)
    await world.contract("task", lambda ctx, input: ctx.task, task="new", worker={"warm": 1})
    assert len(await unclaimed(world) - old) == len(world.pods) == 1
    assert (await world.start("task")).result == "new"
    await world.wait("1s")
    await world.kernel.run(contracts.observe, NAMESPACE, "task", None)
    await world.catch_up()
    assert not world.pods


async def test_the_pool_stays_within_max_pods(world):
    await world.contract("stuck", stuck, worker={"warm": 3, "maxPods": 2})
    for name in "abc":
        await world.start(name, "stuck")
        await world.wait("1s")
        assert len(world.pods) == 2
    assert outcome(await world.status("c")) == ("Pending", "Queued")


async def test_warm_pods_give_way_to_work_under_a_quota(world):
    world.quota = 2
    await world.contract("pool", echo, worker={"warm": 2})
    await world.contract("stuck", stuck)
    assert [(await world.start(name, "stuck")).phase for name in "ab"] == ["Running"] * 2


async def test_a_pool_whose_pods_crash_tries_again_ever_more_slowly(world):
    await world.contract("echo", echo, worker={"warm": 1})
    for pause in (1, 2, 4):
        (pod,) = await world.find(Pod)
        await world.kernel.run(attempts.pod_ended, pod.id, Crashed(Cause("OOMKilled", "out of memory")))
        await world.wait(f"{pause - 0.5}s")
        assert not world.pods
        await world.wait("0.5s")


async def test_a_warm_pod_that_died_unnoticed_costs_its_process_no_attempt(world):
    await world.contract("echo", echo, worker={"warm": 1})
    (pod,) = world.pods.values()
    await pod.kill()
    pod.task = asyncio.create_task(asyncio.Event().wait())
    pod.calls = ["rest"]
    await world.start("echo", input=1)
    await world.lose_pod("echo", Crashed(Cause("WorkerError", "exited")))
    status = await world.status("echo")
    assert (status.result, status.attempts) == (1, 1)


async def test_a_pod_that_has_been_warm_for_longer_than_the_start_timeout_can_be_claimed(world, starts):
    await world.contract("echo", echo, worker={"warm": 1, "startTimeout": "1m"})
    await world.wait("2m")
    assert (outcome(await world.start("echo")), starts) == (("Succeeded", "Completed"), [True])

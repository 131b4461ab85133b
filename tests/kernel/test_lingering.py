"""The pod of a finished process lets starts go first, and is in nobody's way."""

import pytest

from procfab.kernel.observe import processes
from procfab.kernel.pods import identity, pods
from procfab.kernel.query import statuses
from procfab.kernel.txn.notifications import Topic
from procfab.model.process import ProcessSpec
from procfab.model.reasons import Cause
from procfab.model.records import Pod
from tests.support.handlers import broken, echo
from tests.support.world import NAMESPACE


async def arrive(world, name):
    """A process is seen, and no pod starts for it."""
    await world.kernel.run(
        processes.observe, processes.ObservedProcess(NAMESPACE, name, name, 1, ProcessSpec(contract="c"))
    )


async def finish_beside_a_start(world, monkeypatch, handler=echo):
    await world.contract("c", handler, worker={"maxPods": 2})
    with monkeypatch.context() as patch:
        patch.setattr(pods, "forget", lambda work, id: None)
        await world.start("done", "c")
    assert await linger(world) == 0
    await arrive(world, "starting")


async def linger(world):
    """The reconciler and the worker are told the same."""
    (view,) = await world.kernel.run(statuses.named, NAMESPACE, "done")
    ((pod, _),) = view.pods
    with pytest.raises(identity.Fenced) as refusal:
        await world.kernel.run(identity.recognise, identity.PodIdentity(NAMESPACE, pod.name, pod.uid))
    assert refusal.value.linger == view.linger
    return view.linger


async def test_it_stays_for_a_while_beside_a_pod_that_is_starting(world, monkeypatch):
    await finish_beside_a_start(world, monkeypatch)
    assert await linger(world) == 10
    world.now += 10
    assert await linger(world) == 0


async def test_the_pod_of_a_failed_process_does_not(world, monkeypatch):
    await finish_beside_a_start(world, monkeypatch, broken)
    assert await linger(world) == 0


@pytest.mark.parametrize("want", ["maxPods", "quota"])
async def test_it_goes_as_soon_as_its_place_is_wanted(world, monkeypatch, want):
    await finish_beside_a_start(world, monkeypatch)
    heard = []
    world.kernel.subscribers.append(heard.extend)

    if want == "maxPods":
        await arrive(world, "third")
    else:
        (pod,) = await world.find(Pod, fenced_at=None)
        await world.kernel.run(pods.record_refusal, pod.id, Cause("PodRefused", "exceeded quota"), by_quota=True)

    assert (Topic.PROCESS, f"{NAMESPACE}/done", False) in heard
    assert await linger(world) == 0

"""A store from an older backup, against the objects as they have since become."""

import pytest

from procfab.model.records import Process
from tests.kernel.test_decisions import ask, decide
from tests.support.databases import back_up, restore
from tests.support.handlers import count, echo, nap, outcome
from tests.support.objects import objects_of
from tests.support.starting import compare
from tests.support.world import RESIDENT, World

LOST = ("Failed", "StateLost")


async def boss(ctx, naps):
    return [exit.result for exit in await ctx.gather([await ctx.spawn("nap", each) for each in naps])]


async def slow_count(ctx, input):
    await ctx.sleep("10m")
    return await count(ctx, input)


@pytest.fixture
async def world(database):
    world = World(database.open())
    for handler in (nap, count, slow_count, echo, ask):
        await world.contract(handler.__name__.replace("_", "-"), handler)
    await world.contract("boss", boss, delegates=["nap"], failure={"retries": 3})
    yield world
    await world.close()


@pytest.fixture
async def restart(world, make_database):
    worlds = []

    async def restart(saved, objects):
        """Compares before anything else, then lets the work go on for long enough to end."""
        await restore(database := make_database(), saved)
        worlds.append(later := World(database.open()))
        later.now = world.now
        await compare(later, objects)
        await later.wait("50m")
        return later

    yield restart
    for each in worlds:
        await each.close()


async def standings(world):
    """A frozen process leaves its object's status as it is."""
    return sorted(("stands" if p.frozen else p.cause.reason) for p in await world.find(Process))


def with_status_from(old, objects, name):
    """As if the last status of that process had not been written."""
    (stale,) = (obj for obj in old if obj["metadata"]["name"] == name)
    return [stale if obj["metadata"]["name"] == name else obj for obj in objects]


async def test_what_has_not_moved_since_the_backup_goes_on(world, database, restart):
    await world.start("boss", input=["10m", "0s"])
    await world.start("count", input="a", **RESIDENT)
    await world.wait("2m")
    later = await restart(await back_up(database), await objects_of(world))
    assert (await later.status("boss")).result == ["10m", "0s"]
    assert (await later.ask("count", "b")).result == ["a", "b"]


async def test_a_tree_that_has_finished_since_stands_and_is_not_run_again(world, database, restart):
    await world.start("boss", input=["10m", "20m"])
    saved = await back_up(database)
    await world.wait("30m")
    later = await restart(saved, await objects_of(world))
    assert (await standings(later), later.pods_started, later.kubernetes_events) == (["stands"] * 3, 0, [])


@pytest.mark.parametrize("parent_shows_it", [True, False])
async def test_one_child_that_has_moved_loses_the_tree_and_no_retry_spawns_it_again(
    world, database, restart, parent_shows_it
):
    await world.start("boss", input=["10m", "20m"])
    await world.wait("2m")
    saved, old = await back_up(database), await objects_of(world)
    await world.wait("10m")
    objects = await objects_of(world)
    later = await restart(saved, objects if parent_shows_it else with_status_from(old, objects, "boss"))
    assert (await standings(later), later.pods_started) == (["StateLost", "StateLost", "stands"], 0)
    assert outcome(await later.status("boss")) == LOST


async def test_a_child_that_the_store_has_never_heard_of_is_not_spawned_again(world, database, restart):
    async def late(ctx, input):
        await ctx.sleep("10m")
        return await boss(ctx, ["20m"])

    await world.contract("late", late, delegates=["nap"])
    await world.start("late")
    saved, old = await back_up(database), await objects_of(world)
    await world.wait("11m")
    later = await restart(saved, with_status_from(old, await objects_of(world), "late"))
    assert (await standings(later), later.pods_started) == (["StateLost"], 0)


@pytest.mark.parametrize("process_shows_it", [True, False])
async def test_a_message_that_was_answered_since_is_not_handled_again(world, database, restart, process_shows_it):
    await world.start("slow-count", **RESIDENT)
    _, queued = await world.send("slow-count", "a", "b")
    saved, old = await back_up(database), await objects_of(world)
    await world.wait("11m")
    objects = await objects_of(world)
    later = await restart(saved, objects if process_shows_it else with_status_from(old, objects, "slow-count"))
    assert (outcome(await later.status("slow-count")), outcome(await later.message(queued))) == (LOST, LOST)
    assert later.pods_started == 0


async def test_a_decision_that_was_made_since_is_not_asked_again(world, database, restart):
    await world.start("ask")
    saved = await back_up(database)
    await decide(world, "ask", False)
    assert await standings(await restart(saved, await objects_of(world))) == ["stands"]


async def test_what_has_been_deleted_since_does_not_run(world, database, restart):
    await world.start("boss", input=["10m"])
    later = await restart(await back_up(database), [])
    assert (await standings(later), later.pods_started) == (["Deleted"] * 2, 0)


@pytest.mark.parametrize("status", [{"store": "another"}, {"phase": "Failed", "revision": 0}])
async def test_a_store_that_is_put_back_after_another_has_written_revives_nothing(world, database, restart, status):
    await world.start("nap", input="10m")
    (obj,) = await objects_of(world)
    later = await restart(await back_up(database), [obj | {"status": obj["status"] | status}])
    assert (outcome(await later.status("nap")), later.pods_started) == (LOST, 0)


async def test_a_replica_that_starts_while_others_work_gives_nothing_up(world):
    await world.start("boss", input=["10m"])

    async def go_on():
        await world.start("newcomer", "boss", input=["20m"])
        await world.wait("11m")

    await compare(world, await objects_of(world), go_on)
    await world.wait("10m")
    assert await standings(world) == ["Completed"] * 4


async def test_a_namespace_that_is_not_served_is_left_as_it_is(world):
    await world.start("nap", input="10m")
    world.kernel.settings = world.kernel.settings.model_copy(update={"namespaces": ["other"]})
    await compare(world, [])
    assert (await world.status("nap")).phase == "Hibernating"

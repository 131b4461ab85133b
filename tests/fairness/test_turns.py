import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from procfab.fairness import lanes, pacing
from procfab.model.records import Payload
from tests.support.databases import SqliteDatabase
from tests.support.stores import run


@pytest.fixture
def database(tmp_path):
    """PostgreSQL's transactions take turns at a pool: see tests/store/test_pool.py."""
    return SqliteDatabase(tmp_path)


def submit(store, lane, order, statements=1):
    def change(tx):
        for number in range(statements):
            tx.exists(Payload, id=str(number))
        order.append(lane)

    with lanes.within(lane):
        return asyncio.create_task(run(store, change))


async def test_a_backlog_at_the_store_puts_one_job_before_another_lanes(database):
    store, order = database.open(), []
    jobs = [submit(store, "busy", order) for _ in range(200)]
    await asyncio.gather(*jobs, submit(store, "neighbour", order), submit(store, lanes.VITAL, order))
    await store.close()
    assert order[:4] == ["busy", "neighbour", lanes.VITAL, "busy"]


async def test_a_costly_job_ends_its_batch_and_the_event_loop_runs_before_the_next(database):
    store, order = database.open(), []
    jobs = [submit(store, "busy", order, statements=500) for _ in range(5)]
    await jobs[0]
    assert len(order) <= 2
    await asyncio.gather(*jobs)
    await store.close()


async def test_each_job_of_a_neighbours_call_waits_for_a_small_part_of_a_backlog(database):
    store, order = database.open(), []
    await submit(store, "neighbour", order)
    backlog = [submit(store, "busy", order, statements=25) for _ in range(200)]
    for _ in range(3):
        await submit(store, "neighbour", order)
    assert order.count("busy") <= 3 * 3 * 4  # the batch under way, its own, and the one begun since: four jobs each
    await asyncio.gather(*backlog)
    await store.close()


async def test_a_neighbours_commit_does_not_wait_for_a_costly_job_that_came_after_it(database):
    store, order = database.open(), []
    await submit(store, "neighbour", order)
    await submit(store, "busy", order, statements=300)
    store._jobs._rest_until = 0
    commits = []
    commit = store._jobs._commit

    async def note(batch):
        await commit(batch)
        commits.append([job.lane for job in batch.jobs])

    store._jobs._commit = note
    await asyncio.gather(submit(store, "neighbour", order), submit(store, "busy", order, statements=300))
    await store.close()
    assert commits == [["neighbour"], ["busy"]]


@pytest.mark.parametrize("other, batches", [("neighbour", 4), (lanes.of_heartbeats("busy"), 1), ("", 1)])
async def test_only_another_tenant_cuts_a_lanes_batches_short(database, other, batches):
    store, commits = database.open(), []
    await submit(store, other, [])
    commit = store._jobs._commit
    store._jobs._commit = lambda batch: commits.append(batch) or commit(batch)
    await asyncio.gather(*(submit(store, "busy", [], statements=15) for _ in range(16)))
    await store.close()
    assert len(commits) == batches


async def test_long_computations_take_slices_in_turn_by_lane(monkeypatch):
    ticks, order = iter(range(10**6)), []
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks) * 0.003)

    def steps(lane):
        for _ in range(3):
            order.append(lane)
            yield
        return lane

    def start(lane):
        with lanes.within(lane):
            return asyncio.create_task(pacing.paced(steps(lane)))

    assert await asyncio.gather(*map(start, "aaab")) == [*"aaab"]
    assert "".join(order) == "ababab" + "a" * 6


async def test_a_crowd_in_one_lane_goes_on_a_few_at_a_time_and_holds_up_no_other():
    order = []

    async def call(lane, number):
        with lanes.within(lane):
            await pacing.stagger()
        order.append((lane, number))

    calls = [asyncio.create_task(call("busy", number)) for number in range(100)]
    await asyncio.gather(*calls, call("neighbour", 0))
    assert order.index(("neighbour", 0)) == 4
    assert [number for lane, number in order if lane == "busy"] == list(range(100))


async def test_a_crowd_goes_on_with_pauses_that_hold_up_no_other_group(monkeypatch):
    monkeypatch.setattr(pacing, "_BETWEEN_FEW", 3600)
    crowd = [asyncio.create_task(pacing.stagger("crowd")) for _ in range(100)]

    await asyncio.gather(*(pacing.stagger("few") for _ in range(32)))

    assert sum(call.done() for call in crowd) == 8
    for call in crowd:
        call.cancel()


async def test_a_lane_has_two_throttled_calls_under_way_and_one_that_fails_or_is_cancelled_frees_its_place(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_THROTTLING", 3600)
    entered, go_on = [], asyncio.Event()

    async def call(lane):
        with lanes.within(lane):
            async with pacing.throttled():
                entered.append(lane)
                await go_on.wait()
                raise ValueError

    calls = [asyncio.create_task(call(lane)) for lane in "aaaaaab"]
    await asyncio.sleep(0)
    assert entered == [*"aab"]
    calls[0].cancel()
    calls[2].cancel()
    go_on.set()
    await asyncio.wait(calls)
    assert entered == [*"aabaaa"]


async def test_a_throttled_call_goes_on_without_a_place_in_the_end(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_THROTTLING", 0.01)
    entered = 0
    async with AsyncExitStack() as stack:
        for _ in range(5):
            await stack.enter_async_context(pacing.throttled())
            entered += 1
    assert entered == 5

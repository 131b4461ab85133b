import asyncio

from procfab.kernel.engine import wakeups as module
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.txn.notifications import Notification, Topic


def notify(world, *subjects):
    for subscriber in world.kernel.subscribers:
        subscriber([Notification(Topic.SUBJECT, subject) for subject in subjects])


async def test_a_crowd_is_woken_whole_and_a_lone_waiter_does_not_wait_for_it(world):
    wakeups, woken = Wakeups(world.kernel), []

    async def wait(subject):
        await wakeups.pause(subject, 3600)
        woken.append(subject)

    waiters = [asyncio.create_task(wait(subject)) for subject in [*["popular"] * 500, "lone"]]
    await asyncio.sleep(0)
    notify(world, "popular", "popular", "lone")
    await asyncio.gather(*waiters)

    assert woken == ["lone", *["popular"] * 500]


async def test_a_small_crowd_does_not_wait_for_a_large_one(world):
    wakeups, woken = Wakeups(world.kernel), []

    async def wait(subject):
        await wakeups.pause(subject, 3600)
        woken.append(subject)

    waiters = [asyncio.create_task(wait(subject)) for subject in [*["large"] * 500, *["small"] * 20]]
    await asyncio.sleep(0)
    notify(world, "large", "small")
    await asyncio.gather(*waiters)

    assert woken[:100].count("small") == 20


async def test_a_poll_whose_patience_ends_in_a_crowd_still_sees_the_change(world, monkeypatch):
    monkeypatch.setattr(module, "_BETWEEN", 3600)
    wakeups, changes = Wakeups(world.kernel), []

    async def look():
        return list(changes)

    polls = [asyncio.create_task(wakeups.poll("popular", look, 0.01)) for _ in range(100)]
    await asyncio.sleep(0)
    changes.append("done")
    notify(world, "popular")

    assert await asyncio.gather(*polls) == [["done"]] * 100

import asyncio

from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.txn.notifications import Notification, Topic


async def test_a_crowd_is_woken_whole_and_a_lone_waiter_does_not_wait_for_it(world):
    wakeups, woken = Wakeups(world.kernel), []

    async def wait(subject):
        await wakeups.pause(subject, 3600)
        woken.append(subject)

    waiters = [asyncio.create_task(wait(subject)) for subject in [*["popular"] * 500, "lone"]]
    await asyncio.sleep(0)
    for subscriber in world.kernel.subscribers:
        subscriber([Notification(Topic.SUBJECT, subject) for subject in ("popular", "popular", "lone")])
    await asyncio.gather(*waiters)

    assert woken == ["lone", *["popular"] * 500]

"""Put before every test's script, with the names of `e2e/harness/prelude.py`."""

import asyncio

from tests.support.simulation.kubelet import current_container

CONTAINER = current_container()
POD, print = CONTAINER.name, CONTAINER.print


async def hold(ctx):
    ctx.progress(f"held in {POD}")
    while not CONTAINER.is_released:
        await asyncio.sleep(0.1)
    CONTAINER.is_released = False

import asyncio

from tests.support.handlers import stuck
from tests.support.world import NAMESPACE


async def test_a_replica_that_stops_ends_waits_and_streams_as_if_their_time_were_up(
    world, http, call, resident, wakeups
):
    await resident(stuck)
    path = f"processes/chat/requests/{(await call('POST', 'processes/chat/messages'))[1]['id']}"
    await world.catch_up()
    stream = await http.get(f"/v1/namespaces/{NAMESPACE}/{path}/events")
    waits = asyncio.gather(
        *(call("GET", f"{each}?wait=300") for each in (path, "processes/chat", "processes/chat/logs"))
    )
    assert await stream.content.readline() == b"event: phase\n"

    wakeups.drain()

    async with asyncio.timeout(60):
        assert [(status, body.get("phase")) for status, body in await waits] == [(200, "Running")] * 2 + [(200, None)]
        assert b"event: result" not in await stream.content.read()

"""A pod's program: sends messages to the URLs in $TARGETS, one after another to each, and never tries one again.

Half of the senders keep their connection and half make a new one each time. `POST /stop` returns what each was told.
"""

import asyncio
import itertools
import json
import os

import aiohttp
from aiohttp import web

PORT = 8080


async def send(url: str, keeps_connection: bool, outcomes: list[dict], stop: asyncio.Event) -> None:
    connector = aiohttp.TCPConnector(force_close=not keeps_connection)
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(10_000)):
            try:
                async with session.post(url, json=number) as response:
                    outcomes.append({"sent": number, "status": response.status, "body": await response.json()})
            except (aiohttp.ClientError, TimeoutError) as error:
                outcomes.append({"sent": number, "status": 0, "body": {"message": repr(error)}})
            await asyncio.sleep(0.05)


async def main() -> web.Application:
    outcomes, stop = [], asyncio.Event()
    targets = itertools.product(os.environ["TARGETS"].split(), (True, False))
    sending = asyncio.gather(*(send(*target, outcomes, stop) for target in targets))

    async def count(_: web.Request) -> web.Response:
        return web.Response(text=str(len(outcomes)))

    async def finish(_: web.Request) -> web.Response:
        stop.set()
        await sending
        return web.Response(body=json.dumps(outcomes).encode(), content_type="application/json")

    app = web.Application()
    app.add_routes([web.get("/count", count), web.post("/stop", finish)])
    return app


if __name__ == "__main__":
    web.run_app(main(), port=PORT, access_log=None)

"""A proxy for PostgreSQL, which holds back what clients send. `PUT /SECONDS` sets for how long.

Its answer is the number of round trips since the last such call.
"""

import asyncio
import sys

from aiohttp import web

delay, round_trips = 0.0, 0


class Server(asyncio.Protocol):
    def __init__(self, client: "Client") -> None:
        self._client = client

    def data_received(self, data: bytes) -> None:
        self._client.is_answered = True
        self._client.transport.write(data)

    def connection_lost(self, _: object) -> None:
        self._client.transport.close()


class Client(asyncio.Protocol):
    is_answered = True
    server = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        transport.pause_reading()
        self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        self.server, _ = await asyncio.get_running_loop().create_connection(lambda: Server(self), sys.argv[1], 5432)
        self.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        global round_trips
        round_trips, self.is_answered = round_trips + self.is_answered, False
        asyncio.get_running_loop().call_later(delay, self.server.write, data)

    def connection_lost(self, _: object) -> None:
        if self.server:
            self.server.close()


async def set_delay(request: web.Request) -> web.Response:
    global delay, round_trips
    counted, delay, round_trips = round_trips, float(request.match_info["seconds"]), 0
    return web.json_response(counted)


async def application() -> web.Application:
    await asyncio.get_running_loop().create_server(Client, port=5432)
    app = web.Application()
    app.router.add_put("/{seconds}", set_delay)
    return app


web.run_app(application(), port=8000, access_log=None)

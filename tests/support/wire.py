"""A network between a store and its PostgreSQL, which a test can break."""

import asyncio
import re
from contextlib import suppress


class Wire:
    """Listens on a Unix socket in `folder`."""

    def __init__(self, server, folder):
        self.folder = folder
        self.is_down = False
        self.at_commit = None  # for the next commit: "lose it", "lose its answer" or "delay it"
        self.stays_down = False  # after that
        self.broke = asyncio.Event()
        self.deliver = asyncio.Event()  # the delayed commit
        self._server = server
        self._tasks = set()

    async def __aenter__(self):
        self._listener = await asyncio.start_unix_server(self._connect, self.folder / self._server.socket.name)
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _connect(self, reader, writer):
        if self.is_down:
            writer.close()
        else:
            self._tasks.add(asyncio.create_task(self._carry(reader, writer)))

    def _is_commit(self, data):
        """The statement that binds a receipt's writer, whose name ends with its number in the pool."""
        return data.startswith(b"B") and len(re.findall(rb"[0-9a-f]{12}/\d", data)) == 1

    async def _carry(self, client, to_client):
        server, to_server = await asyncio.open_unix_connection(self._server.socket)
        answers = asyncio.create_task(_copy(server, to_client))
        try:
            while (data := await client.read(2**16)) and not self.is_down:
                if self.at_commit and self._is_commit(data):
                    fault, self.at_commit, self.is_down = self.at_commit, None, self.stays_down
                    answers.cancel()
                    to_client.close()
                    self.broke.set()
                    if fault == "delay it":
                        await self.deliver.wait()
                    if fault != "lose it":
                        to_server.write(data)
                        await server.read(1)
                    break
                to_server.write(data)
        finally:
            answers.cancel()
            to_client.close()
            to_server.close()


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()

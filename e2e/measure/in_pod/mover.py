"""A worker that sends a file to the operator's pod and fetches it again, in each way. It answers with the times."""

import asyncio
import os
import socket
import time
from pathlib import Path

SOURCE, COPY = Path("/tmp/source"), Path("/tmp/copy")
PIECE = 2**20


def fill(size):
    piece = os.urandom(PIECE)
    with SOURCE.open("wb") as file:
        file.writelines(piece for _ in range(size // PIECE))
        file.flush()
        os.fsync(file.fileno())


def send(address):
    buffer = memoryview(bytearray(PIECE))
    with socket.create_connection(address) as connection, SOURCE.open("rb") as file:
        while count := file.readinto(buffer):
            connection.sendall(buffer[:count])
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)  # the server hangs up once it has synced


def fetch(address):
    buffer = memoryview(bytearray(PIECE))
    with socket.create_connection(address) as connection, COPY.open("wb") as file:
        while count := connection.recv_into(buffer):
            file.write(buffer[:count])
    return COPY


async def on_input(ctx, input):
    address, times = tuple(input["address"]), {}
    ways = {
        "file": (lambda: ctx.put_file(SOURCE), ctx.get_file),
        "plain": (lambda: asyncio.to_thread(send, address), lambda _: asyncio.to_thread(fetch, address)),
    }
    await asyncio.to_thread(fill, input["size"])
    await asyncio.sleep(1)
    began = time.time()
    await asyncio.sleep(1)
    times["rest"] = [began, time.time()]
    for way in input["order"]:
        there, back = ways[way]
        began, sent, turned = time.time(), await there(), time.time()
        copy = await back(sent)
        times[way] = [began, turned, time.time()]
        assert copy.stat().st_size == input["size"]
        await asyncio.to_thread(copy.unlink)
        await asyncio.sleep(0.5)
    return times

"""In the operator's pod: takes a file onto the store's volume and gives it back, and watches the operator's memory.

It prints its port. When its input ends, it prints the operator's resident bytes at the start and at most.
"""

import json
import os
import select
import socket
import sys
import tempfile
import threading
from pathlib import Path


def serve(listener: socket.socket) -> None:
    buffer = memoryview(bytearray(2**20))
    while True:
        with tempfile.TemporaryFile(dir="/var/lib/procfab") as file:
            with listener.accept()[0] as connection:
                while count := connection.recv_into(buffer):
                    file.write(buffer[:count])
                file.flush()
                os.fsync(file.fileno())
            file.seek(0)
            with listener.accept()[0] as connection:
                while count := file.readinto(buffer):
                    connection.sendall(buffer[:count])


def resident() -> int:
    return int(Path("/proc/1/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


listener = socket.create_server(("", 0))
threading.Thread(target=serve, args=[listener], daemon=True).start()
sizes = [resident()]
print(listener.getsockname()[1], flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    sizes.append(resident())
print(json.dumps([sizes[0], max(sizes)]))

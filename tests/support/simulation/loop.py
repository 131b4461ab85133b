"""An event loop with a clock and a network of its own. It never waits: when all is idle, it skips to the next timer."""

import asyncio
import contextvars
import ipaddress
import itertools
import select
import selectors
import socket
from types import SimpleNamespace

ADDRESS = contextvars.ContextVar("address", default="192.0.2.1")  # of the host that the running code is on

_EPOCH = 1_800_000_000.0
_STEP = 20e-6  # what a round of the loop takes, so that no two rounds have the same time


class _Selector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        ready = super().select(0)
        assert ready or timeout is not None, "every task waits, and no timer is set"
        self.now += _STEP + (0 if ready else timeout)
        return ready


class _Pipe(socket.socket):
    """One end of a Unix socket pair, posing as TCP. Unlike on loopback, what is sent can always be read at once."""

    def __init__(self, end, own, peer):
        super().__init__(fileno=end.detach())
        self._own, self._peer = own, peer

    def getsockname(self):
        return self._own

    def getpeername(self):
        return self._peer

    def setsockopt(self, *_):
        pass


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)
        self.hosts = {}  # addresses by name
        self.signal_handlers = {}
        self._listeners = {}
        self._dialled = {}
        self._pipes = []
        self._tasks = []
        self._ports = itertools.count(32768)

    def time(self):
        return self._clock.now

    def wall_time(self):
        return _EPOCH + self._clock.now

    def sleep(self, seconds):
        """From outside the loop, runs it meanwhile."""
        if self.is_running():
            self._clock.now += seconds
        else:
            self.run_until_complete(asyncio.sleep(seconds))

    def close(self):
        super().close()
        for pipe in self._pipes:
            pipe.close()

    # Threads and other processes take no virtual time: the loop stands still until they are done.

    def run_in_executor(self, executor, function, *arguments):
        async def run():
            return function(*arguments)

        return self.create_task(run())

    async def sock_recv(self, sock, size):
        if not isinstance(sock, _Pipe):
            select.select([sock], [], [])
        return await super().sock_recv(sock, size)

    async def sock_sendall(self, sock, data):
        if isinstance(sock, _Pipe):
            return await super().sock_sendall(sock, data)
        while data:
            select.select([], [sock], [])
            data = data[sock.send(data) :]
        return None

    def add_signal_handler(self, signal, callback, *arguments):
        self.signal_handlers[signal] = lambda: callback(*arguments)

    # The network. No connection leaves the process.

    def dial(self, host, port):
        """Returns the caller's end of a new connection."""
        address = self._listening_at(host, port)
        factory, tls, context = self._listeners[address]
        ours, theirs, own = *socket.socketpair(), (ADDRESS.get(), next(self._ports))
        ours, theirs = _Pipe(ours, own, address), _Pipe(theirs, address, own)
        self._pipes += ours, theirs
        ours.setblocking(False)
        accepting = context.copy().run(self.create_task, self.connect_accepted_socket(factory, theirs, ssl=tls))
        accepting.add_done_callback(lambda _: accepting.cancelled() or accepting.exception())  # a failed handshake
        return ours

    def cut_off(self, host):
        """Breaks every connection of a host, as the end of its process does."""
        for pipe in self._pipes:
            if pipe.getsockname()[0] == host and pipe.fileno() >= 0:
                pipe.shutdown(socket.SHUT_RDWR)

    async def getaddrinfo(self, host, port, **_):
        host = host.decode() if isinstance(host, bytes) else host
        try:
            address = str(ipaddress.IPv4Address(self.hosts.get(host, host)))
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known") from None
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port))]

    async def sock_connect(self, sock, address):
        self._dialled[sock] = self._listening_at(*address[:2])

    async def create_connection(self, factory, host=None, port=None, *, sock=None, ssl=None, **options):
        if sock:
            host, port = self._dialled.pop(sock)
            sock.close()
        name = options.get("server_hostname") or host if ssl else None
        return await super().create_connection(factory, sock=self.dial(host, port), ssl=ssl, server_hostname=name)

    async def create_server(self, factory, host=None, port=None, *, ssl=None, **_):
        address = ADDRESS.get(), port or next(self._ports)
        assert address not in self._listeners, f"{address} is in use"
        self._listeners[address] = factory, ssl, contextvars.copy_context()
        return SimpleNamespace(
            sockets=[SimpleNamespace(getsockname=lambda: address)],
            close=lambda: self._listeners.pop(address, None),
            wait_closed=lambda: asyncio.sleep(0),
        )

    def _listening_at(self, host, port):
        if (address := (self.hosts.get(host, host), port)) not in self._listeners:
            raise ConnectionRefusedError(111, f"Connect call failed {address}")
        return address

    def start_on(self, address, coroutine):
        """Starts a task on the host with this address."""
        context = contextvars.Context()
        context.run(ADDRESS.set, address)
        self._tasks.append(context.run(self.create_task, coroutine))  # or one that only waits would be collected
        return self._tasks[-1]

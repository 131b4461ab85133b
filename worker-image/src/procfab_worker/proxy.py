"""The pod's own address for the gateway. It adds the pod's token, which rotates, so that an SDK needs no real key."""

import asyncio
import contextlib
import json
import socket
import threading
from collections.abc import Awaitable, Callable
from urllib.parse import unquote

import h11

from procfab_worker.protocol.http import READ_BYTES, Address, Streams, Unreachable, pod_identity

PATIENCE_SECONDS = 120.0  # an SDK's own retries are over within seconds, and an operator takes longer to restart
RECONNECT_SECONDS = 0.25
DISCARD_SECONDS = 60.0

_HAS_ANSWERED = (h11.DONE, h11.MUST_CLOSE)
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"trailer", b"upgrade"}
_REPLACED = {b"host", b"authorization", b"x-api-key", b"api-key", b"expect", b"procfab-reuses"}


class Proxy:
    def __init__(self, url: str, token_file: str, *, patience: float = PATIENCE_SECONDS) -> None:
        self._gateway = Address.of_operator(url)
        self._token_file = token_file
        self._patience = patience

    def start(self, address: str) -> None:
        """Listen now, and serve from a thread, so that a handler may block its own loop on a call."""
        host, _, port = address.rpartition(":")
        listener = socket.create_server((host, int(port)), backlog=512)

        def run() -> None:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(self.serve(listener))

        threading.Thread(target=run, name="proxy", daemon=True).start()

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._converse, sock=listener, backlog=512)
        with contextlib.closing(server):
            await asyncio.Future()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Each client's connection has one to the gateway, and they end together."""
        # asyncio leaves this off for a listener of our own, and a body would wait 40 ms for its head's acknowledgement.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client, gateway = _Peer(h11.SERVER, (reader, writer)), None
        try:
            while isinstance(request := await client.receive(), h11.Request):
                if not _stays_in_gateway(request.target):
                    await client.refuse(400, 'the path must start with "/" and hold no ".."')
                    return
                if gateway is None or not gateway.begin_next():
                    gateway = await self._connect(client)
                await self._relay(request, client, gateway)
                await client.discard_body()
                if not client.begin_next():
                    return
        except (OSError, h11.ProtocolError, Unreachable) as error:
            await client.refuse(502, f"the call did not get through to the gateway: {error}")
        finally:
            if gateway:
                gateway.abort()
            with contextlib.closing(writer):
                await client.discard_body()

    async def _connect(self, client: "_Peer") -> "_Peer":
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._patience
        while True:
            try:
                return _Peer(h11.CLIENT, await self._gateway.connect())
            except Unreachable:
                await asyncio.sleep(RECONNECT_SECONDS)
                if clock() > deadline or client.has_left:
                    raise

    async def _relay(self, request: h11.Request, client: "_Peer", gateway: "_Peer") -> None:
        own = {"Host": self._gateway.authority, **pod_identity(self._token_file)}
        headers = [header for header in request.headers if header[0] not in _HOP_BY_HOP | _REPLACED]
        headers += [(name.encode(), value.encode()) for name, value in own.items()]
        target = f"{self._gateway.prefix}/gateway".encode() + request.target
        gateway.hold(h11.Request(method=request.method, target=target, headers=headers))
        if client.http.they_are_waiting_for_100_continue:
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        # Both at once: the gateway may refuse before it has read all, and the client may hang up at any time.
        upload = asyncio.create_task(_upload(client, gateway))
        try:
            while not isinstance(event := await gateway.receive(), h11.Response):
                pass
            headers = [header for header in event.headers if header[0] not in _HOP_BY_HOP]
            client.hold(h11.Response(status_code=event.status_code, reason=event.reason, headers=headers))
            await _copy_body(gateway, client)
        finally:
            upload.cancel()
            await asyncio.wait([upload])


async def _upload(client: "_Peer", gateway: "_Peer") -> None:
    """Send the request's body, then watch for a hang-up, which must stop the call that is being paid for."""
    with contextlib.suppress(OSError, h11.ProtocolError):
        await _copy_body(client, gateway)
        await client.until_gone()
    gateway.abort()


async def _copy_body(source: "_Peer", destination: "_Peer") -> None:
    """What has arrived together leaves together, since each write wakes the other side."""
    while isinstance(event := await source.receive(before_waiting=destination.send), h11.Data):
        destination.hold(event)
    await destination.send(h11.EndOfMessage())


def _stays_in_gateway(target: bytes) -> bool:
    """The token also opens the worker protocol, which a `command` must not reach."""
    path = unquote(target.decode("latin-1").partition("?")[0])
    return path.startswith("/") and ".." not in path.replace("#", "/").split("/")


class _Peer:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.http = h11.Connection(role)
        self._reader, self._writer = streams
        self._held: list[bytes] = []

    @property
    def has_left(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    async def receive(self, before_waiting: Callable[[], Awaitable[None]] | None = None) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if before_waiting:
                await before_waiting()
            self.http.receive_data(await self._reader.read(READ_BYTES))
        return event

    def hold(self, event: h11.Event) -> None:
        self._held.append(self.http.send(event) or b"")

    async def send(self, event: h11.Event | None = None) -> None:
        if event:
            self.hold(event)
        held, self._held = self._held, []
        self._writer.write(b"".join(held))
        await self._writer.drain()

    async def until_gone(self) -> None:
        if data := await self._reader.read(READ_BYTES):  # its next request, so it is still there
            self.http.receive_data(data)
            await asyncio.Future()

    async def discard_body(self) -> None:
        """What is left of a refused one. To close before its end would reset a client that reads only afterwards."""
        with contextlib.suppress(OSError, h11.ProtocolError):
            async with asyncio.timeout(DISCARD_SECONDS):
                while self.http.our_state in _HAS_ANSWERED and self.http.their_state is h11.SEND_BODY:
                    await self.receive()

    def begin_next(self) -> bool:
        """Ready the connection for another request, or close it if it can take none."""
        if self.has_left or (self.http.our_state, self.http.their_state) != (h11.DONE, h11.DONE):
            self._writer.close()
            return False
        self.http.start_next_cycle()
        return True

    async def refuse(self, status: int, message: str) -> None:
        """In a shape that both APIs' SDKs read. Once a response has begun, only its breaking off can tell."""
        body = json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode()
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body))), ("Connection", "close")]
        with contextlib.suppress(OSError, h11.ProtocolError):
            for event in (h11.Response(status_code=status, headers=headers), h11.Data(body), h11.EndOfMessage()):
                await self.send(event)

    def abort(self) -> None:
        self._writer.transport.abort()

"""The pod's own address for the gateway. It adds the pod's token, which rotates, so that an SDK needs no real key."""

from urllib.parse import unquote

import h11

from procfab_worker.protocol import relay
from procfab_worker.protocol.http import Address, Unreachable, pod_identity

PATIENCE_SECONDS = 120.0  # an SDK's own retries are over within seconds, and an operator takes longer to restart

_REPLACED = {b"host", b"authorization", b"x-api-key", b"api-key", b"expect", b"procfab-reuses"}


class Proxy(relay.Listener):
    def __init__(self, url: str, token_file: str, *, patience: float = PATIENCE_SECONDS) -> None:
        self._gateway = Address.of_operator(url)
        self._token_file = token_file
        self._patience = patience

    async def _converse(self, client: relay.Peer) -> None:
        """Each client's connection has one to the gateway, and they end together."""
        gateway = None
        try:
            while isinstance(request := await client.receive(), h11.Request):
                if not _stays_in_gateway(request.target):
                    await client.refuse(400, 'the path must start with "/" and hold no ".."')
                    return
                if gateway is None or not gateway.begin_next():
                    gateway = await relay.connect(self._gateway, client, self._patience)
                await relay.exchange(self._with_token(request), client, gateway)
                await client.discard_body()
                if not client.begin_next():
                    return
        except (OSError, h11.ProtocolError, Unreachable) as error:
            await client.refuse(502, f"the call did not get through to the gateway: {error}")
        finally:
            if gateway:
                gateway.abort()

    def _with_token(self, request: h11.Request) -> h11.Request:
        own = {"Host": self._gateway.authority, **pod_identity(self._token_file)}
        headers = [header for header in request.headers if header[0] not in relay.HOP_BY_HOP | _REPLACED]
        headers += [(name.encode(), value.encode()) for name, value in own.items()]
        target = f"{self._gateway.prefix}/gateway".encode() + request.target
        return h11.Request(method=request.method, target=target, headers=headers)


def _stays_in_gateway(target: bytes) -> bool:
    """The token also opens the worker protocol, which a `command` must not reach."""
    path = unquote(target.decode("latin-1").partition("?")[0])
    return path.startswith("/") and ".." not in path.replace("#", "/").split("/")

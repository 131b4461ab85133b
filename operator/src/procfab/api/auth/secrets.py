"""The Secrets of sign-in. They are read when needed, so none holds up the start and a change needs no restart."""

import asyncio
import base64
import math
import secrets
import time

from procfab.api.problems import Problem
from procfab.kube.client import ApiError, Client
from procfab.model import kinds
from procfab.model.fields import Object

READ_EVERY = 10.0
_KEY_BYTES = 32


class Secret:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client = client
        self._place = namespace, name
        self._lock = asyncio.Lock()
        self._found: Object | None = None
        self._read_at = -math.inf

    async def data(self) -> dict[str, bytes]:
        async with self._lock:
            if time.monotonic() >= self._read_at + READ_EVERY:
                self._found, self._read_at = await self._read(), time.monotonic()
        if self._found is None:
            raise Problem(503, "Unavailable", f"sign-in needs the Secret {'/'.join(self._place)}, which does not exist")
        return _decoded(self._found)

    async def _read(self) -> Object | None:
        return await self._client.get(kinds.SECRET, *self._place)


class SessionKey(Secret):
    """The chart makes it empty, so that each rendering is the same. The first replica that needs a key writes one."""

    async def value(self) -> bytes:
        return (await self.data())["key"]

    async def _read(self) -> Object | None:
        while (found := await super()._read()) and len(_decoded(found).get("key", b"")) < _KEY_BYTES:
            patch = {
                "metadata": {"resourceVersion": found["metadata"]["resourceVersion"]},
                "data": {"key": base64.b64encode(secrets.token_bytes(_KEY_BYTES)).decode()},
            }
            try:
                return await self._client.merge(kinds.SECRET, *self._place, patch)
            except ApiError as error:
                if error.status != 409:
                    raise
        return found


def _decoded(secret: Object) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}

"""Calls to the operator's worker port, each with the token of the pod that it is about."""

import asyncio
import ssl
from functools import lru_cache
from pathlib import Path

import aiohttp

from procfab.egress_proxy.refusals import Failure, Refusal
from procfab.kube import tls
from procfab.model.fields import Object
from procfab.model.hosts import CONNECTIONS_PATH, GRANT_PATH, Connection, Grant

PATIENCE = 60.0  # for an operator that is restarting
_RETRY_AFTER = 1.0
_TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=3)

Credentials = dict[str, str]  # the headers that name a pod


class Grants:
    def __init__(self, url: str, tls_folder: Path | None, patience: float = PATIENCE) -> None:
        self._session = aiohttp.ClientSession(url, timeout=_TIMEOUT, connector=aiohttp.TCPConnector(limit=0))
        self._tls_folder = tls_folder
        self._patience = patience

    async def aclose(self) -> None:
        await self._session.close()

    async def of(self, credentials: Credentials) -> Grant:
        return Grant.model_validate(await self._call("GET", GRANT_PATH, credentials, None))

    async def record(self, credentials: Credentials, connection: Connection) -> None:
        await self._call("POST", CONNECTIONS_PATH, credentials, connection.model_dump())

    async def _call(self, method: str, path: str, credentials: Credentials, body: Object | None) -> Object:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._patience
        while True:
            trust = _trusting(tls.authority(self._tls_folder)) if self._tls_folder else True
            try:
                async with self._session.request(
                    method, path, headers=credentials, json=body, ssl=trust, allow_redirects=False
                ) as response:
                    status = response.status
                    reply: Object = await response.json()
            except (aiohttp.ClientError, TimeoutError) as error:
                status, reply = 503, {"message": str(error) or "no answer"}
            if status == 200:
                return reply
            if status == 410:
                raise Refusal(403, "fenced", reply["message"])
            if status in (400, 401):
                raise Refusal(407, "unauthenticated", reply["message"])
            if clock() >= deadline:
                raise Failure(503, "operator", f"the egress proxy cannot ask the operator: {reply['message']}")
            await asyncio.sleep(_RETRY_AFTER)


@lru_cache(1)
def _trusting(authority: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it need not be a root
    return context

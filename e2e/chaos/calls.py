"""Calls to servers that may be dead at any moment."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp

from e2e.harness import Api, Object
from e2e.harness.api import collection

T = TypeVar("T")

_PAUSE = 0.25


@dataclass(frozen=True)
class Reply:
    status: int  # 0 if there was none
    body: Any
    retry_after: str | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Server:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session = session

    async def call(self, method: str, path: str, body: Any = None, *, patience: float = 15, **headers: str) -> Reply:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body)
        try:
            async with (
                asyncio.timeout(patience),
                self.session.request(method, path, data=data, headers=headers) as response,
            ):
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            return Reply(0, {"message": repr(error)})
        parsed = json.loads(text) if response.content_type == "application/json" else {"message": text}
        return Reply(response.status, parsed, response.headers.get("Retry-After"))


class Kubernetes(Server):
    @classmethod
    def of(cls, api: Api) -> "Kubernetes":
        return cls(aiohttp.ClientSession(f"https://{api.address}", connector=aiohttp.TCPConnector(ssl=api.tls)))

    async def insist(self, method: str, path: str, body: Any = None, *, or_else: int | None = None) -> Reply:
        """Repeats the call until it succeeds, or gets the status `or_else`. A server that is starting says anything."""
        while not (reply := await self.call(method, path, body)).ok and reply.status != or_else:
            if reply.status in (400, 422):
                raise ValueError(f"{method} {path}: {reply.body['message']}")
            await asyncio.sleep(_PAUSE)
        return reply

    async def get(self, path: str) -> Object:
        return (await self.insist("GET", path)).body

    async def list(self, kind: str, namespace: str | None, labels: str = "") -> list[Object]:
        return (await self.get(f"{collection(kind, namespace)}?labelSelector={labels}"))["items"]


async def until(probe: Callable[[], Awaitable[T | None]], pause: float = _PAUSE) -> T:
    """The probe's first true value. The caller bounds the wait."""
    while not (value := await probe()):
        await asyncio.sleep(pause)
    return value

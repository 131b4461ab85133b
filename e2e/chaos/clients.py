"""A careful client: it repeats a request under one key until that is accepted, then follows it to its end."""

import asyncio
from pathlib import Path
from typing import Any

import aiohttp

from e2e.chaos.calls import Kubernetes, Server, until
from e2e.chaos.ledger import Ledger
from e2e.harness import Object
from e2e.harness.api import API_VERSIONS, collection
from e2e.harness.resources import FINAL

_WAIT = 5  # seconds for which the API is asked to hold a call
_PAUSE = 0.3
_TOLD = ("phase", "reason", "message", "result", "attempts")


class Clients:
    def __init__(self, ledger: Ledger, kubernetes: Kubernetes, namespace: str, socket: Path, token: str) -> None:
        self.namespace = namespace
        self.root = f"/v1/namespaces/{namespace}"
        headers = {"Authorization": f"Bearer {token}"}
        connector = aiohttp.UnixConnector(str(socket))
        self.http = Server(aiohttp.ClientSession("http://procfab", connector=connector, headers=headers))
        self._ledger, self._kubernetes = ledger, kubernetes

    async def request(self, id: str, kind: str, via: str, target: str, input: Object, *, padding: int = 0) -> None:
        """A `message` to a process or a `run` of a contract, via `http` or as an `object`."""
        self._ledger.note("sent", id=id, kind=kind, via=via, target=target, input=input)
        body = input | {"padding": "x" * padding} if padding else input
        ended = await (self._over_http if via == "http" else self._as_object)(id, kind, target, body)
        self._ledger.note("told", id=id, **{name: ended.get(name) for name in _TOLD})

    async def read(self, process: str) -> Any:
        """A scribe's log."""
        path = f"processes/{process}/messages?wait={_WAIT}"
        while (request := await self._call("read", "POST", path, {"read": True}))["phase"] not in FINAL:
            pass
        return request.get("result")

    async def _over_http(self, id: str, kind: str, target: str, input: Object) -> Object:
        if kind == "run":
            request = (await self._call(id, "POST", f"contracts/{target}/runs", input))["request"]
        else:
            request = await self._call(id, "POST", f"processes/{target}/messages", input)
        self._ledger.note("accepted", id=id, name=request["process" if kind == "run" else "id"])
        path = f"processes/{request['process']}/requests/{request['id']}?wait={_WAIT}"
        while request["phase"] not in FINAL:
            request = await self._call(id, "GET", path)
        return request

    async def _call(self, id: str, method: str, path: str, body: Object | None = None) -> Object:
        while True:
            reply = await self.http.call(method, f"{self.root}/{path}", body, patience=_WAIT + 5, Idempotency_Key=id)
            if reply.ok:
                return reply.body
            words = {"status": reply.status, "message": reply.body["message"], "retry_after": reply.retry_after}
            self._ledger.note("refused", id=id, method=method, **words)
            await asyncio.sleep(float(reply.retry_after or _PAUSE))

    async def _as_object(self, id: str, kind: str, target: str, input: Object) -> Object:
        kind, field = ("AgentProcess", "contract") if kind == "run" else ("AgentMessage", "process")
        path = collection(kind, self.namespace)
        obj = {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": {"name": id}}
        await self._kubernetes.insist("POST", path, obj | {"spec": {field: target, "input": input}}, or_else=409)
        self._ledger.note("accepted", id=id, name=id)

        async def ended() -> Object | None:
            await asyncio.sleep(_PAUSE)
            status = (await self._kubernetes.get(f"{path}/{id}"))["status"]
            return status if status.get("phase") in FINAL else None

        return await until(ended, 0)

"""The scripted provider's HTTP server."""

import asyncio
import json
import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from e2e.harness.scripted.profile import Lenient, Refusal, Request
from e2e.harness.scripted.profiles import PROFILES

PORT, TLS_PORT = 8080, 8443


class ScriptedProvider:
    """Each of `calls` is {path, query, headers, body, port}.

    One that was served also has its `usage`, and with a profile the `echo`: text of the reasoning that a client should
    send back. One that a profile refused has the rule's name as `refusal`, and the `error` that was sent.
    """

    def __init__(self, profile: str | None = None) -> None:
        self.url = ""
        self.profile = profile
        self.key: str | None = None  # if set, any other is refused
        self.replies: list[dict] = []
        self.calls: list[dict] = []
        self._released = asyncio.Event()
        self._tls: web.TCPSite | None = None
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/control", self._control)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    @property
    def profile(self) -> Lenient:
        """Set it by name. Each setting makes a new provider, with an empty cache and no record of signatures."""
        return self._profile

    @profile.setter
    def profile(self, name: str | None) -> None:
        self._profile = PROFILES[name]() if name else Lenient()

    @property
    def refusals(self) -> list[str]:
        return [call["refusal"] for call in self.calls if "refusal" in call]

    def script(self, *replies: dict) -> None:
        self.replies += replies

    def release(self) -> None:
        self._released.set()

    @asynccontextmanager
    async def serving(self, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator["ScriptedProvider"]:
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port).start()
        self.url = f"http://{host}:{self._runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await self._runner.cleanup()

    async def serve_tls(self, pem: str, port: int = 0) -> int:
        """Listens with this key and certificate, in place of any earlier ones. Returns the port."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with tempfile.NamedTemporaryFile("w") as file:
            print(pem, file=file, flush=True)
            tls.load_cert_chain(file.name)
        if self._tls:
            await self._tls.stop()
        self._tls = web.TCPSite(self._runner, self._runner.addresses[0][0], port, ssl_context=tls)
        await self._tls.start()
        return self._runner.addresses[-1][1]

    async def _control(self, request: web.Request) -> web.Response:
        order = await request.json()
        self.script(*order.get("script", ()))
        self.key = order.get("key", self.key)
        if "profile" in order:
            self.profile = order["profile"]
        if "pem" in order:
            await self.serve_tls(order["pem"], TLS_PORT)
        if "release" in order:
            self.release()
        return web.Response(body=json.dumps(self.calls).encode(), content_type="application/json")

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        body, headers = await request.json(), {name.lower(): value for name, value in request.headers.items()}
        port = request.transport.get_extra_info("peername")[1]
        call = {"path": request.path, "query": request.query_string, "headers": headers, "body": body, "port": port}
        self.calls.append(call)
        profile, asked = self.profile, Request(request.path, body, headers)
        if self.key not in (None, key := profile.key(headers)):
            reply = {"status": 401, "message": f"Incorrect API key provided: {key}"}
        elif refused := profile.check(asked):
            call["refusal"], refusal = refused
            call["error"] = profile.error(refusal)
            reply = {"status": refusal.status, "body": call["error"]}
        else:
            reply = self._next(body)
        if "status" in reply or "body" in reply:
            error = profile.error(Refusal(reply.get("message", "scripted"), reply.get("status", 200)))
            return await self._answer(request, reply, reply.get("body", error))
        whole = profile.complete(asked, reply)
        answer, events = profile.answer(asked, whole)
        call |= {name: whole[name] for name in ("usage", "echo") if name in whole}
        await asyncio.sleep(reply.get("delay", 0))
        if body.get("stream"):
            return await self._stream(request, reply, reply.get("events", events))
        return await self._answer(request, reply, answer)

    def _next(self, body: dict) -> dict:
        text = json.dumps(body, ensure_ascii=False)
        reply = next((reply for reply in self.replies if reply.get("when", "") in text), {})
        if reply and not reply.get("repeat"):
            self.replies.remove(reply)
        return reply

    async def _answer(self, request: web.Request, reply: dict, answer: object) -> web.StreamResponse:
        if "hold" in reply:
            await self._released.wait()
        is_text = isinstance(answer, str)
        data = (answer if is_text else json.dumps(answer)).encode()
        response = web.StreamResponse(status=reply.get("status", 200), headers=reply.get("headers"))
        response.content_type, response.content_length = "text/html" if is_text else "application/json", len(data)
        await response.prepare(request)
        await response.write(data[: len(data) // 2] if "cut" in reply else data)
        if "cut" in reply:
            request.transport.close()
        return response

    async def _stream(self, request: web.Request, reply: dict, events: list) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"} | reply.get("headers", {}))
        await response.prepare(request)
        for sent, event in enumerate(events):
            if sent == reply.get("hold"):
                await self._released.wait()
            if sent == reply.get("cut"):
                request.transport.close()
                break
            if not isinstance(event, str):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {json.dumps(event)}\n\n"
            await response.write(event.encode())
        return response

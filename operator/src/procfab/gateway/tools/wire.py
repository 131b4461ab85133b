"""The HTTP beneath an MCP session. It adds the credential, and notes what became of each call."""

import asyncio
import json
import re
import urllib.request
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2

from procfab.gateway.tools.results import MAX_REPLY_BYTES
from procfab.kube.catalogue import Upstream
from procfab.model.catalogue import ToolServerSpec
from procfab.model.fields import Json

_LARGE_REPLY_BYTES = 2**20
_EXCERPT_BYTES = 4096
_ENDING_BYTES = 2**16
_HALF_A_PAIR = re.compile(r"\\u(?:d[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\u)d[c-f]\w\w)", re.IGNORECASE)


@dataclass
class Exchange:
    """One HTTP request, as far as it got. The SDK's errors do not tell "never arrived" from "never answered"."""

    is_call: bool = False  # then what follows it, such as its cancellation, is not noted in its place
    sent: bool = False
    status: int | None = None
    excerpt: bytes = b""  # of a refusal
    ending: bytes = b""  # of any reply
    error: Exception | None = None
    too_large: bool = False
    upstream: Upstream[ToolServerSpec] | None = None  # whose credential it carried

    @property
    def may_have_acted(self) -> bool:
        # A 5xx may come from a proxy that had passed the call on.
        return self.sent and not 300 <= (self.status or 0) < 500

    @property
    def last_message(self) -> Json:
        """Of the reply, if it is JSON and not large."""
        last_event = re.split(rb"\r?\n\r?\n(?=\w)", self.ending)[-1]
        for text in (self.ending, b"".join(re.findall(rb"^data:(.*)", last_event, re.MULTILINE))):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        return None


# The SDK sends each message in the context of the task that asked for it.
watched: ContextVar[Exchange] = ContextVar("exchange")


class Wire(httpx2.AsyncBaseTransport):
    """Each request has a connection of its own: on a kept one, a server's restart would look like a lost reply."""

    def __init__(self, upstream: Upstream[ToolServerSpec], large_replies: asyncio.Semaphore) -> None:
        self.upstream = upstream  # replaced when a key or a CA is rotated
        self._large_replies = large_replies

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # nothing here listens for a server's own messages
        exchange = watched.get(None)
        if exchange is None or (exchange.is_call and exchange.sent):
            exchange = Exchange()
        request.headers.update(self.upstream.headers | {"Accept-Encoding": "identity", "Connection": "close"})
        transport = httpx2.AsyncHTTPTransport(verify=self.upstream.tls, proxy=_proxy_for(request.url))
        exchange.sent, exchange.status, exchange.excerpt, exchange.ending = True, None, b"", b""
        exchange.upstream = self.upstream
        try:
            response = await transport.handle_async_request(request)
        except httpx2.TransportError as error:
            exchange.sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            exchange.error = error
            raise
        exchange.status = response.status_code
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, exchange, self._large_replies)
        if response.headers.get("Content-Encoding", "identity") == "identity":
            response.stream = _WellFormed(response.stream)
        if response.is_error:
            exchange.excerpt = (await response.aread())[:_EXCERPT_BYTES]
        return response


def _proxy_for(url: httpx2.URL) -> str | None:
    """By the same functions as aiohttp, so that one NO_PROXY means the same for tools as for models."""
    proxy = urllib.request.getproxies().get(url.scheme)
    return None if proxy is None or urllib.request.proxy_bypass(url.host) else proxy


class _Bounded(httpx2.AsyncByteStream):
    """A reply is held whole in memory, so its size is limited, and large ones take turns."""

    def __init__(self, stream: httpx2.AsyncByteStream, exchange: Exchange, large_replies: asyncio.Semaphore) -> None:
        self._stream = stream
        self._exchange = exchange
        self._large_replies = large_replies
        self._held = AsyncExitStack()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if size <= _LARGE_REPLY_BYTES < size + len(chunk):
                await self._held.enter_async_context(self._large_replies)
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                self._exchange.too_large = True
                raise httpx2.ReadError(f"the reply is over {MAX_REPLY_BYTES:,} bytes")
            self._exchange.ending = (self._exchange.ending + chunk)[-_ENDING_BYTES:]
            yield chunk

    async def aclose(self) -> None:
        await self._held.aclose()
        await self._stream.aclose()


class _WellFormed(httpx2.AsyncByteStream):
    """A server that cuts its text in the middle of a character would lose the whole reply to the SDK's parser."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending = bytearray()
        async for chunk in self._stream:
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:  # no character spans two lines
                yield _whole_characters(pending + chunk[:end])
                pending.clear()
            pending += chunk[end:]
        yield _whole_characters(pending)

    async def aclose(self) -> None:
        await self._stream.aclose()


def _whole_characters(data: bytearray) -> bytes:
    text = data.decode(errors="replace")
    if _HALF_A_PAIR.search(text):  # an escaped backslash starts no escape, so those are set aside meanwhile
        text = _HALF_A_PAIR.sub("\ufffd", text.replace("\\\\", "\0")).replace("\0", "\\\\")
    return text.encode()

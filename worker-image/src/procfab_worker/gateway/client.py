"""The gateway over HTTP."""

import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Iterator
from functools import cached_property

from procfab_worker import values
from procfab_worker.errors import Denied, Invalid, ModelError, ProcfabError
from procfab_worker.gateway import Listener, anthropic, openai
from procfab_worker.gateway.draft import BrokenReply, Draft, words_of
from procfab_worker.protocol import Message
from procfab_worker.protocol.http import Address, Client, NoResponse, Response, TooLarge, Unreachable, bearer

CALL_SECONDS = 3600.0  # the gateway gives up on a provider long before
MAX_BROKEN_REPLIES = 3  # each one is paid for
UNAVAILABLE_SECONDS = 60.0  # long enough for a Secret to be replaced; one that is missing should be reported
MAX_RESPONSE_BYTES = 16 * 1024 * 1024
FIRST_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 2.0

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class _Unavailable(Exception):
    """The operator is there, and cannot take the call for now. Nothing was spent."""


class HttpGateway:
    """Waits for an operator that is away for as long as it takes. The request's deadline bounds that."""

    def __init__(self, url: str | None = None, token_file: str | None = None) -> None:
        self._url = url or os.environ.get("PROCFAB_URL", "")
        self._token_file = token_file or os.environ.get("PROCFAB_TOKEN_FILE", "")

    async def capabilities(self) -> Message:
        delays = _delays()
        while True:
            with contextlib.suppress(NoResponse):
                response = await self._client.request("GET", "/gateway/capabilities", self._token, b"", CALL_SECONDS)
                if response.status == 200:
                    return dict(json.loads(response.body))
                if response.status < 500:
                    raise ProcfabError(f"the gateway did not list the capabilities: {_words(response)}")
            await asyncio.sleep(next(delays))

    async def chat(self, model: Message, request: Message, listener: Listener | None) -> Message:
        name, delays, broken = model["name"], _delays(), 0
        patience = UNAVAILABLE_SECONDS
        while True:
            delay = next(delays)
            try:
                return await self._chat_once(model, request, listener)
            except Unreachable:
                pass
            except _Unavailable as error:
                if (patience := patience - delay) < 0:
                    raise ModelError(503, str(error)) from None
            except (NoResponse, BrokenReply) as error:
                if listener:
                    listener(None)
                if (broken := broken + 1) == MAX_BROKEN_REPLIES:
                    raise ModelError(0, f'model "{name}" broke off {broken} replies; the last: {error}') from None
            except (TooLarge, *_MALFORMED) as error:
                if isinstance(error, Invalid):
                    raise
                raise ModelError(0, f'model "{name}" sent a reply that cannot be read: {error!r}') from None
            await asyncio.sleep(delay)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    async def _chat_once(self, model: Message, request: Message, listener: Listener | None) -> Message:
        api, draft = anthropic if model["api"] == "Anthropic" else openai, Draft(listener)
        try:
            body = values.encode(api.write(request | {"model": model["name"]} | ({"stream": True} if listener else {})))
        except _MALFORMED as error:
            raise Invalid(f"the messages or options are not in the shape of OpenAI's chat API: {error!r}") from None
        headers = {"Content-Type": "application/json", **api.HEADERS, **self._token}
        events = _Events(draft, api.read_event)
        response = await self._client.request("POST", f"/gateway{api.PATH}", headers, body, CALL_SECONDS, events.feed)
        if response.status != 200:
            raise _refusal(response)
        if "event-stream" in response.content_type:
            events.feed(b"\n\n")
        else:
            api.read(draft, _checked(json.loads(response.body)))
        return draft.finish()

    @property
    def _token(self) -> dict[str, str]:
        return bearer(self._token_file)

    @cached_property
    def _client(self) -> Client:
        if not self._url:
            raise ProcfabError("PROCFAB_URL is not set; the gateway can be reached only from a worker pod")
        return Client(Address.of_operator(self._url), max_bytes=MAX_RESPONSE_BYTES)


class _Events:
    """Reads server-sent events into a draft."""

    def __init__(self, draft: Draft, read: Callable[[Draft, Message], None]) -> None:
        self._draft = draft
        self._read = read
        self._partial = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> None:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip():
                data, self._data = b"\n".join(self._data), []
                if data == b"[DONE]":
                    self._draft.is_whole = True
                elif data:
                    self._read(self._draft, _checked(json.loads(data.decode(errors="replace"))))


def _checked(body: Message) -> Message:
    if body.get("error"):
        raise BrokenReply(words_of(body) or json.dumps(body["error"])[:1000])
    return body


def _refusal(response: Response) -> Exception:
    """The gateway marks what it has already retried, and what no retry would mend."""
    words = _words(response)
    if (response.status, _type(response)) == (503, "OperatorUnavailable"):
        return Unreachable(words)  # without its store or the API server, it is as good as away
    if response.status in (502, 503, 504) and response.headers.get(b"x-should-retry") != b"false":
        return _Unavailable(words) if response.status == 503 else BrokenReply(words)
    return (
        Denied(words) if (response.status, _type(response)) == (403, "Denied") else ModelError(response.status, words)
    )


def _words(response: Response) -> str:
    with contextlib.suppress(ValueError):
        if words := words_of(json.loads(response.body)):
            return words
    return response.text.strip()[:1000]


def _type(response: Response) -> object:
    with contextlib.suppress(*_MALFORMED):
        return json.loads(response.body)["error"]["type"]
    return None


def _delays() -> Iterator[float]:
    delay = FIRST_BACKOFF_SECONDS
    while True:
        yield delay
        delay = min(delay * 2, MAX_BACKOFF_SECONDS)

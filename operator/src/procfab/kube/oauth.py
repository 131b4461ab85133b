"""Access tokens by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import asyncio
import base64
import json
import math
import re
import ssl
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote_plus

import aiohttp
from yarl import URL

from procfab.model.fields import Json, Object
from procfab.model.values import printable

_FETCH_WITHIN = 10.0
_MAX_REPLY_BYTES = 2**16
_USUAL_LIFETIME, _MAX_LIFETIME = 300.0, 86400.0
_RENEW_AT, _USE_UNTIL = 0.75, 0.95  # of its lifetime
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # after a failure
_REPLACEMENTS_A_MINUTE = 10  # a server that refuses every token must not cost one for each call
_FOR_THE_FORM = ("audience", "resource")  # servers read these only there
_BASIC, _POST = "client_secret_basic", "client_secret_post"


class TokenError(Exception):
    """What the token server did instead of giving a token, in its words."""


class _Refused(TokenError):
    """Perhaps only for the way in which the client authenticated."""


@dataclass(frozen=True)
class Registration:
    """A client, as its token server knows it."""

    url: str
    client_id: str
    scopes: tuple[str, ...]
    secret: str = field(repr=False)
    tls: ssl.SSLContext

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{quote_plus(self.client_id)}:{quote_plus(self.secret)}".encode()).decode()


class TokenSource:
    """One client's token. Callers share one fetch, and wait for it only when there is no token to use."""

    def __init__(self, registration: Registration, clock: Callable[[], float] = time.monotonic) -> None:
        self._registration = registration
        self._clock = clock
        self._methods = [_BASIC, _POST]  # the one that worked last comes first
        self._issued: deque[str] = deque(maxlen=4)  # the newest last
        self._fetching: asyncio.Task[None] | None = None
        self._fetch_at = self._usable_until = -math.inf
        self._failure = ""
        self._pause = _FIRST_PAUSE
        self._replaced_at = deque([-math.inf] * _REPLACEMENTS_A_MINUTE, _REPLACEMENTS_A_MINUTE)

    @property
    def secrets(self) -> tuple[str, ...]:
        """What a server might quote."""
        secret = self._registration.secret
        return (*self._issued, self._registration.basic, quote_plus(secret), json.dumps(secret)[1:-1], secret)

    @property
    def is_spent(self) -> bool:
        """Whether nothing would be lost with it."""
        return self._fetching is None and self._clock() > max(self._fetch_at, self._usable_until)

    async def token(self, *, fresh: bool = False) -> str:
        """`fresh` gives up the current one, which a server has refused."""
        now = self._clock()
        if fresh and now < self._usable_until and now > self._replaced_at[0] + 60:
            self._replaced_at.append(now)
            self._fetch_at = self._usable_until = -math.inf
        if self._fetching is None and now >= self._fetch_at:
            self._fetching = asyncio.create_task(self._renew())
        if now >= self._usable_until:
            if self._fetching:
                await asyncio.shield(self._fetching)
            if self._failure:
                raise TokenError(self._failure)
        return self._issued[-1]

    async def _renew(self) -> None:
        began = self._clock()
        try:
            token, lifetime = await self._fetch()
        except TokenError as error:
            self._failure, self._fetch_at = str(error), self._clock() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        else:
            self._issued.append(token)
            self._failure, self._pause = "", _FIRST_PAUSE
            self._fetch_at, self._usable_until = began + _RENEW_AT * lifetime, began + _USE_UNTIL * lifetime
        finally:
            self._fetching = None

    async def _fetch(self) -> tuple[str, float]:
        """Servers take either way of sending the secret, or just one, and refuse a request that uses both."""
        refusals = {}
        try:
            async with asyncio.timeout(_FETCH_WITHIN), aiohttp.ClientSession(trust_env=True) as http:
                for method in list(self._methods):
                    try:
                        issued = self._read(*await self._post(http, method))
                    except _Refused as refusal:
                        refusals[method] = str(refusal)
                    else:
                        self._methods.sort(key=method.__ne__)
                        return issued
        except TimeoutError:
            raise TokenError("did not answer in time") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise TokenError(f"cannot be reached: {self._quoted(str(error))}") from None
        if refusals[_BASIC] == refusals[_POST]:
            raise TokenError(refusals[_BASIC])
        raise TokenError(f"{refusals[_BASIC]} (to {_BASIC}), and {refusals[_POST]} (to {_POST})")

    async def _post(self, http: aiohttp.ClientSession, method: str) -> tuple[int, bytes]:
        client, url = self._registration, URL(self._registration.url)
        headers = {"Accept": "application/json", "User-Agent": "procfab"}
        form = [("grant_type", "client_credentials"), *(pair for pair in url.query.items() if pair[0] in _FOR_THE_FORM)]
        if client.scopes:
            form.append(("scope", " ".join(client.scopes)))
        if method == _BASIC:
            headers["Authorization"] = f"Basic {client.basic}"
        else:
            form += [("client_id", client.client_id), ("client_secret", client.secret)]
        url = url.without_query_params(*_FOR_THE_FORM)
        async with http.post(url, data=form, headers=headers, ssl=client.tls, allow_redirects=False) as response:
            try:
                await response.content.readexactly(_MAX_REPLY_BYTES + 1)
            except asyncio.IncompleteReadError as whole:
                return response.status, whole.partial
        raise TokenError(f"answered HTTP {response.status} with more than {_MAX_REPLY_BYTES:,} bytes")

    def _read(self, status: int, body: bytes) -> tuple[str, float]:
        reply: Json = None
        with suppress(ValueError, RecursionError):
            reply = json.loads(body)
        fields: Object = reply if isinstance(reply, dict) else {}
        if 300 <= status < 400:
            raise TokenError("answered with a redirect, which is not followed")
        if status >= 400 or fields.get("error"):
            words = ": ".join(str(fields[key]) for key in ("error", "error_description") if fields.get(key))
            message = f"answered HTTP {status}: {self._quoted(words or body.decode(errors='replace'))}"
            raise (_Refused if status in (200, 400, 401, 403) else TokenError)(message.removesuffix(": "))
        token = fields.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise TokenError(f"answered HTTP {status} with no usable access_token")  # its body may hold another token
        if (kind := str(fields.get("token_type") or "Bearer")).lower() not in ("bearer", "bearertoken"):
            raise TokenError(f'gave a token of type "{self._quoted(kind)}", and only bearer tokens can be used')
        return token, _lifetime(fields.get("expires_in"))

    def _quoted(self, words: str) -> str:
        return printable(" ".join(masked(words, self.secrets).split()), 500)


def masked(text: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _lifetime(expires_in: Json) -> float:
    """It is optional, and some servers write it as a string."""
    with suppress(TypeError, ValueError, OverflowError):
        if float(expires_in) > 0:
            return min(float(expires_in), _MAX_LIFETIME)
    return _USUAL_LIFETIME

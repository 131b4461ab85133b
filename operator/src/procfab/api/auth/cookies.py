"""Cookies that are encrypted and signed, so that every replica can read them and nothing is stored."""

import base64
import hmac
import json
import time
import zlib

from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken

from procfab.api.auth.secrets import SessionKey
from procfab.model.fields import Object
from procfab.model.settings import Settings

# A browser keeps 4,096 bytes in a cookie. This server and most proxies take 8 KiB in the header that has them all.
_PART_BYTES, _PARTS = 3400, 2
MAX_BYTES = _PART_BYTES * _PARTS


class TooLarge(Exception):
    pass


class SealedCookie:
    def __init__(self, name: str, settings: Settings, key: SessionKey, *, lifetime: int, same_site: str) -> None:
        self._is_secure = (settings.external_url or "").startswith("https:")
        guard = ("__Secure-" if settings.base_path else "__Host-") if self._is_secure else ""
        self._names = [f"{guard}procfab-{name}-{part}" for part in range(_PARTS)]
        self._path = f"{settings.base_path}/"
        self._key = key
        self._lifetime = lifetime
        self._same_site = same_site
        # One cookie cannot pass for another, and a change to what names mean signs everyone out.
        assert settings.oidc
        meaning = settings.oidc.model_dump_json(
            include={"issuer", "client_id", "username_claim", "groups_claim", "prefix"}
        )
        self._purpose = f"{name} {meaning}".encode()

    def is_in(self, http: web.Request) -> bool:
        return self._names[0] in http.cookies

    async def read(self, http: web.Request) -> Object | None:
        if not (text := "".join(http.cookies.get(name, "") for name in self._names)):
            return None
        cipher, padded = await self._cipher(), text + "=" * (-len(text) % 4)
        try:
            value: Object = json.loads(zlib.decompress(cipher.decrypt_at_time(padded, self._lifetime, _now())))
        except (InvalidToken, ValueError):
            return None
        return value

    async def write(self, response: web.StreamResponse, value: Object) -> None:
        sealed = (await self._cipher()).encrypt_at_time(zlib.compress(json.dumps(value).encode(), 9), _now())
        if len(text := sealed.decode().rstrip("=")) > MAX_BYTES:
            raise TooLarge(f"{len(text):,} bytes, and cookies hold {MAX_BYTES:,}")
        self._set(response, text)

    def clear(self, response: web.StreamResponse) -> None:
        self._set(response, "")

    def _set(self, response: web.StreamResponse, text: str) -> None:
        for n, name in enumerate(self._names):
            part = text[n * _PART_BYTES : (n + 1) * _PART_BYTES]
            response.set_cookie(
                name,
                part,
                max_age=self._lifetime if part else 0,
                path=self._path,
                secure=self._is_secure,
                httponly=True,
                samesite=self._same_site,
            )

    async def _cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(hmac.digest(await self._key.value(), self._purpose, "sha256")))


def _now() -> int:
    return int(time.time())

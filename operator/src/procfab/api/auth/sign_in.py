"""The authorization code flow with PKCE, and the users behind sessions and the provider's bearer tokens."""

import base64
import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from yarl import URL

from procfab.api.auth import tokens
from procfab.api.auth.cookies import SealedCookie, TooLarge
from procfab.api.auth.origins import require_same_origin
from procfab.api.auth.provider import Provider, Refusal, Unavailable
from procfab.api.auth.secrets import Secret, SessionKey
from procfab.api.problems import Problem, bad_request
from procfab.kube.client import ApiError, Client
from procfab.model.fields import Object, seconds
from procfab.model.refusals import NotFound
from procfab.model.settings import Oidc, Settings
from procfab.model.values import printable
from procfab.rules import identity
from procfab.throttle import Throttle, Throttled

SIGN_IN_WITHIN = 600
_FRAGMENT = r"(#(/[!-~]{0,1000})?)?"
_USUAL_SCOPES = ("email", "profile", "groups")

log = logging.getLogger(__name__)


class _Failed(Exception):
    def __init__(self, code: str, why: str) -> None:
        super().__init__(why)
        self.code = code


class SignIn:
    def __init__(self, settings: Settings, oidc: Oidc, client: Client, strangers: Throttle) -> None:
        self._oidc = oidc
        self._url = settings.external_url or ""  # without one there are only bearer tokens
        self._callback = f"{self._url}/auth/callback"
        self._strangers = strangers
        secret = Secret(client, settings.namespace, oidc.secret_name) if oidc.secret_name else None
        self._provider = Provider(oidc, secret)
        key = SessionKey(client, settings.namespace, f"{settings.name}-sessions")
        lifetime = int(seconds(oidc.session_lifetime))
        self._session = SealedCookie("session", settings, key, lifetime=lifetime, same_site="Strict")
        # This one must come with the provider's redirect.
        self._attempt = SealedCookie("sign-in", settings, key, lifetime=SIGN_IN_WITHIN, same_site="Lax")

    def is_issuer_of(self, token: str) -> bool:
        return tokens.names_issuer(token, self._oidc.issuer)

    async def bearer_user(self, token: str) -> Object:
        oidc = self._oidc
        try:
            claims = await tokens.verified(token, self._provider, oidc.issuer, oidc.audience or oidc.client_id)
            return identity.user_of(claims, oidc)
        except (tokens.BadToken, identity.NoIdentity) as error:
            raise Problem(401, "Unauthorized", f"the token is refused: {error}") from None
        except Unavailable:
            message = "the OIDC provider's keys cannot be fetched; the operator's log says why"
            raise Problem(503, "Unavailable", message) from None

    async def session_user(self, http: web.Request) -> Object | None:
        if not self._url or not self._session.is_in(http):
            return None
        require_same_origin(http, self._url)
        user = await self._session.read(http)
        # Not even whoever has the key can name a user or a group outside the prefix.
        if user is None or not all(name.startswith(self._oidc.prefix) for name in (user["username"], *user["groups"])):
            raise Problem(401, "Unauthorized", "the session has ended; sign in again")
        return user

    async def login(self, http: web.Request) -> web.Response:
        if not re.fullmatch(_FRAGMENT, http.query.get("next", "")):
            raise bad_request('next is a place in the console, such as "#/web/runs", of at most 1,000 characters')
        return await self._attempting(self._start, http)

    async def callback(self, http: web.Request) -> web.Response:
        return await self._attempting(self._finish, http)

    async def logout(self, http: web.Request) -> web.Response:
        require_same_origin(http, self._url)
        self._session.clear(response := web.Response(status=204))
        return response

    async def _attempting(
        self, step: Callable[[web.Request], Awaitable[web.Response]], http: web.Request
    ) -> web.Response:
        """The browser is told only a code, so that no link can put words on the console's page."""
        try:
            # Counted apart from bad tokens: behind an Ingress, everyone has one address.
            with self._strangers.admit(("sign-in", http.remote)):
                try:
                    return await step(http)
                except _Failed as error:
                    code, why = error.code, str(error)
                except (Refusal, tokens.BadToken, identity.NoIdentity) as error:
                    code, why = "refused", str(error)
                except (Unavailable, ApiError, Problem) as error:
                    code, why = "unavailable", str(error)
                log.warning("a sign-in failed (%s): %s", code, printable(why, 1000))
        except Throttled:
            code = "unavailable"
        return _redirect(f"{self._url}/ui/#/signed-out?error={code}")

    async def _start(self, http: web.Request) -> web.Response:
        metadata = (await self._provider.published()).metadata
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        scopes = self._oidc.scopes or [scope for scope in _USUAL_SCOPES if scope in metadata.scopes_supported]
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        url = URL(metadata.authorization_endpoint).update_query(
            response_type="code",
            client_id=self._oidc.client_id,
            redirect_uri=self._callback,
            scope=" ".join(dict.fromkeys(["openid", *scopes])),
            state=state,
            nonce=nonce,
            code_challenge=challenge,
            code_challenge_method="S256",
        )
        attempt = {"state": state, "nonce": nonce, "verifier": verifier, "next": http.query.get("next", "")}
        await self._attempt.write(response := _redirect(str(url)), attempt)
        return response

    async def _finish(self, http: web.Request) -> web.Response:
        query, attempt = http.query, await self._attempt.read(http)
        state = query.get("state", "").encode(errors="replace")
        if attempt is None or not hmac.compare_digest(state, attempt["state"].encode()):
            raise _Failed("expired", f"this browser did not begin it at {self._url} in the last {SIGN_IN_WITHIN}s")
        if query.get("iss", self._oidc.issuer) != self._oidc.issuer:
            raise _Failed("refused", "the answer is from another issuer")
        if "error" in query or not query.get("code"):
            why = f"the provider said: {query.get('error', 'nothing')} {query.get('error_description', '')}"
            raise _Failed("denied" if query.get("error") == "access_denied" else "refused", why)
        issued = await self._provider.redeem(query["code"], attempt["verifier"], self._callback)
        user = await self._user(issued, attempt["nonce"])
        self._attempt.clear(response := _redirect(f"{self._url}/ui/{attempt['next']}"))
        try:
            await self._session.write(response, user)
        except TooLarge as error:
            why = f"the {len(user['groups'])} groups of {user['username']} take {error}"
            raise _Failed("refused", f"{why}; have the provider send only those that RBAC uses") from None
        log.info("signed in", extra={"user": user["username"], "groups": len(user["groups"])})
        return response

    async def _user(self, issued: Object, nonce: str) -> Object:
        oidc = self._oidc
        try:
            claims = await tokens.verified(issued.get("id_token", ""), self._provider, oidc.issuer, oidc.client_id)
            if claims.get("nonce") != nonce or claims.get("azp", oidc.client_id) != oidc.client_id:
                raise tokens.BadToken("it was made for another sign-in")
            wanted = {oidc.username_claim, *(["email_verified"] if oidc.username_claim == "email" else [])}
            if not wanted | {oidc.groups_claim} <= claims.keys():  # a provider may give these only when asked
                try:
                    if info := await self._provider.user_info(str(issued.get("access_token"))):
                        claims = identity.with_user_info(claims, info)
                except Refusal as error:
                    log.warning("only the ID token's claims are used: %s", error)
            return identity.user_of(claims, oidc)
        except (tokens.BadToken, identity.NoIdentity) as error:
            raise _Failed("refused", f"the ID token is refused: {error}") from None


def mount(app: web.Application, base: str, sign_in: SignIn | None) -> None:
    """`sign_in` is None if people cannot sign in."""

    async def options(_: web.Request) -> web.Response:
        return web.json_response({"oidc": sign_in is not None})

    async def serve(
        handler: Callable[[SignIn, web.Request], Awaitable[web.Response]], http: web.Request
    ) -> web.Response:
        if sign_in is None:
            raise NotFound("sign-in is off; an administrator can set the chart's auth.oidc and externalURL")
        return await handler(sign_in, http)

    app.router.add_get(f"{base}/auth/options", options)
    app.router.add_get(f"{base}/auth/login", partial(serve, SignIn.login), allow_head=False)
    app.router.add_get(f"{base}/auth/callback", partial(serve, SignIn.callback), allow_head=False)
    app.router.add_post(f"{base}/auth/logout", partial(serve, SignIn.logout))


def _redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url, "Referrer-Policy": "no-referrer"})

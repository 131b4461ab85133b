"""Calls to the Kubernetes API server, which is the only host that the CLI talks to."""

import json
import ssl
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from procfab.cli.errors import Error, Unavailable
from procfab.cli.kubeconfig import Target

_TIMEOUT = urllib3.Timeout(connect=10, read=60)  # no call waits for more than half of that


class Refusal(Error):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cluster:
    def __init__(self, target: Target, as_user: str | None, as_groups: Sequence[str]) -> None:
        self._target = target
        self._server = str(target.cluster.get("server", "")).rstrip("/")
        as_user, as_groups = as_user or target.user.get("as"), as_groups or target.user.get("as-groups") or ()
        self._impersonation = [("Impersonate-User", as_user)] if as_user else []
        self._impersonation += [("Impersonate-Group", group) for group in as_groups]
        self._log_in()

    def call(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Any:
        response = self.open(method, path, None if body is None else json.dumps(body).encode(), headers or {})
        reply = self.read(response)
        if may_pass(response):
            raise Unavailable(f"{self._server} cannot answer now: {words(reply)}; try again")
        if response.status >= 300:
            raise Refusal(response.status, words(reply))
        try:
            return json.loads(reply)
        except ValueError:
            raise Error(f"{self._server} does not answer as Kubernetes does; check the kubeconfig") from None

    def open(self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> BaseHTTPResponse:
        response = self._send(method, path, body, headers)
        if _is_logged_out(response):  # a short-lived credential may run out during a long wait
            response.drain_conn()
            self._log_in()
            response = self._send(method, path, body, headers)
        if _is_logged_out(response):
            raise Error(f"{self._server} does not accept your credential; log in again, and try kubectl")
        return response

    def read(self, response: BaseHTTPResponse) -> bytes:
        try:
            return response.read()
        except HTTPError as error:
            raise Unavailable(f"the connection to {self._server} broke: {error}") from None

    def _send(self, method: str, path: str, body: bytes | None, more: Mapping[str, str]) -> BaseHTTPResponse:
        headers = urllib3.HTTPHeaderDict({"User-Agent": "procfab-cli", "Content-Type": "application/json"})
        headers.update({**self._authorization, **more})
        headers.extend((name, value.encode().decode("latin-1")) for name, value in self._impersonation)
        try:
            return self._pool.urlopen(
                method, self._server + path, False, body=body, headers=headers, preload_content=False
            )
        except (HTTPError, ValueError) as error:
            cause = error.__cause__ or error
            raise Unavailable(f"cannot reach the cluster at {self._server}: {cause}; check your context") from None

    def _log_in(self) -> None:
        cluster, server = self._target.cluster, urlsplit(self._server)
        context, self._authorization = self._target.credentials()
        options: dict[str, Any] = {"timeout": _TIMEOUT, "retries": False}
        if server.scheme == "https":
            options |= {"ssl_context": context, "server_hostname": cluster.get("tls-server-name")}
            options["cert_reqs"] = context.verify_mode
            if context.verify_mode == ssl.CERT_NONE:
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        else:
            self._authorization = {}  # like kubectl, it sends no credential in the clear
        proxy = cluster.get("proxy-url") or _ambient_proxy(server.scheme, server.hostname or "")
        self._pool = _through(proxy, options) if proxy else urllib3.PoolManager(**options)


def words(reply: bytes) -> str:
    try:
        return str(json.loads(reply)["message"])
    except (ValueError, KeyError, TypeError):
        return reply[:300].decode(errors="replace")


def may_pass(response: BaseHTTPResponse) -> bool:
    """A server is in trouble, or the API server sheds load. A 429 with a reason is the operator's own refusal."""
    return response.status >= 500 or (response.status == 429 and "Procfab-Reason" not in response.headers)


def _is_logged_out(response: BaseHTTPResponse) -> bool:
    return response.status == 401 and "Procfab-Reason" not in response.headers


def _ambient_proxy(scheme: str, host: str) -> str | None:
    is_local = host in ("localhost", "::1") or host.startswith("127.")
    return None if is_local or proxy_bypass(host) else getproxies().get(scheme)


def _through(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if parts.scheme not in ("http", "https"):
        raise Error(f"a {parts.scheme} proxy is not supported; run `kubectl proxy`, and point a context at that")
    pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    return urllib3.ProxyManager(parts.geturl(), proxy_headers=urllib3.make_headers(proxy_basic_auth=pair), **options)

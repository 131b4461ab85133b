"""An OAuth token endpoint that refuses what RFC 6749 has one refuse. It is one file, so that a pod can run it."""

import base64
import json
import os
from urllib.parse import unquote_plus

from aiohttp import web

PORT = 8400


class TokenServer:
    """It knows one client. Its tokens are `access-1`, `access-2` and so on."""

    def __init__(self, client, secret, methods=("basic", "post"), scopes=(), audience=None, **members):
        self.client, self.secret, self.methods, self.scopes, self.audience = client, secret, methods, scopes, audience
        self.members = {"token_type": "Bearer", "expires_in": 3600} | members
        self.requests = []  # how each one authenticated
        self.issued = 0
        self.intercept = None  # a handler that answers in its place

    def application(self):
        async def token(request):
            return await (self.intercept or self.issue)(request)

        app = web.Application()
        app.router.add_post("/token", token)  # 3.2: only POST
        return app

    async def issue(self, request):
        form, header = await request.post(), request.headers.get("Authorization", "")
        self.requests.append(method := "basic" if header else "post")
        if request.content_type != "application/x-www-form-urlencoded":  # 4.4.2
            return _refusal("invalid_request", "the body is not a form")
        if len(set(form)) < len(form) or "client_secret" in request.query:  # 3.2, 2.3.1
            return _refusal("invalid_request", "a parameter is repeated, or the secret is in the URL")
        if header and "client_secret" in form:  # 2.3
            return _refusal("invalid_request", "more than one way of authenticating")
        if form.get("grant_type") != "client_credentials":  # 5.2
            return _refusal("unsupported_grant_type", "only client_credentials")
        given = [form.get("client_id"), form.get("client_secret")]
        if header.startswith("Basic "):  # 2.3.1: both are form-encoded first
            given = [unquote_plus(part) for part in base64.b64decode(header[6:]).decode().split(":", 1)]
        if method not in self.methods or given != [self.client, self.secret]:
            return _refusal("invalid_client", f"no client has {header or given[1]}", 401 if header else 400)
        if unknown := set(form["scope"].split(" ") if "scope" in form else ()) ^ set(self.scopes):  # 3.3
            return _refusal("invalid_scope", f"wrong or missing: {sorted(unknown)}")
        if form.get("audience", form.get("resource")) != self.audience:  # RFC 8707
            return _refusal("invalid_target", "no such audience")
        self.issued += 1
        return web.json_response({"access_token": f"access-{self.issued}"} | self.members)


def _refusal(error, description, status=400):
    return web.json_response({"error": error, "error_description": description}, status=status)


if __name__ == "__main__":
    web.run_app(TokenServer(**json.loads(os.environ["ARGUMENTS"])).application(), port=PORT)

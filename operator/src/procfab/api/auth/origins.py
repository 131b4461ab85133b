"""A browser adds a cookie by itself, so a call that bears one must show that the console made it."""

from aiohttp import web
from yarl import URL

from procfab.api.problems import Problem

HEADER = "Procfab-Console"  # another site could send it only if CORS allowed that, and nothing does


def require_same_origin(http: web.Request, external_url: str) -> None:
    ours = str(URL(external_url).origin())
    origin, site = http.headers.get("Origin"), http.headers.get("Sec-Fetch-Site")
    if (origin, site) == ("null", "same-origin"):  # under `Referrer-Policy: no-referrer`
        origin = ours
    if http.method in ("GET", "HEAD"):
        is_ours = origin in (None, ours) and site in (None, "same-origin", "none")
    else:
        is_ours = http.headers.get(HEADER) == "1" and origin == ours and site in (None, "same-origin")
    if not is_ours:
        message = f"a session works only from the console at {external_url}/ui/; other callers send a bearer token"
        raise Problem(403, "CrossSite", message)

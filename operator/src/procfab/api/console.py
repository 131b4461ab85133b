"""Serves the console's files. They hold no data, so they need no credential."""

import gzip
import hashlib
import mimetypes
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from aiohttp import web

from procfab.api.problems import Problem

# `npm run build` writes it in a checkout, and the image has it at the same place beside the source.
FOLDER = (Path(__file__).parent / "../../../../console/dist").resolve()

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Vary": "Accept-Encoding",
}


@dataclass(frozen=True)
class _File:
    content_type: str
    plain: bytes
    gzipped: bytes
    digest: str


def mount(app: web.Application, prefix: str = "") -> None:
    """`prefix` is empty, or a path with no slash at its end."""
    app.router.add_get(f"{prefix}/ui/{{file:.*}}", _serve)
    app.router.add_get(f"{prefix}/ui", partial(_redirect, "./ui/"))
    app.router.add_get(f"{prefix}/", partial(_redirect, "./ui/"))
    if prefix:
        app.router.add_get(prefix, partial(_redirect, f"./{prefix.rpartition('/')[2]}/ui/"))


async def _redirect(location: str, _: web.Request) -> web.Response:
    """By a relative URL, since a proxy may have taken a prefix off the path."""
    return web.Response(status=302, headers={"Location": location})


async def _serve(http: web.Request) -> web.Response:
    files, name = _files(FOLDER), http.match_info["file"] or "index.html"
    if not files:
        raise Problem(404, "NoConsole", "this operator was built without its console; build it by operator/Dockerfile")
    if not (file := files.get(name)):
        raise Problem(404, "NotFound", "the console has no such file; it may have been upgraded, so reload the page")
    caching = "public, max-age=31536000, immutable" if name.startswith("assets/") else "no-cache"
    headers = _HEADERS | {"Cache-Control": caching, "ETag": f'W/"{file.digest}"'}
    if any(tag.value == file.digest for tag in http.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    headers["Content-Type"] = file.content_type
    if "gzip" in http.headers.get("Accept-Encoding", ""):
        return web.Response(body=file.gzipped, headers=headers | {"Content-Encoding": "gzip"})
    return web.Response(body=file.plain, headers=headers)


@cache
def _files(folder: Path) -> dict[str, _File]:
    """Read once. A caller's path is only ever a key here, so it cannot lead out of the folder."""
    return {path.relative_to(folder).as_posix(): _read(path) for path in folder.rglob("*") if path.is_file()}


def _read(path: Path) -> _File:
    data, kind = path.read_bytes(), mimetypes.guess_type(path)[0] or "application/octet-stream"
    charset = "; charset=utf-8" if kind.startswith("text/") else ""
    return _File(kind + charset, data, gzip.compress(data, 6), hashlib.sha256(data).hexdigest()[:32])

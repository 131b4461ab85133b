"""Reaches PostgreSQL by the URL in a file, and names what is wrong with the URL or with what answers at it."""

import asyncio
import ssl
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from procfab.store.connection import StoreBusy, StoreError

Driver: TypeAlias = "asyncpg.Connection[Any]"

CONNECT_TIMEOUT = 5.0
_NOTIFICATION_TIME = 1.0

# What a lost connection, or a server in trouble, raises.
FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# A wrong user, password, database or parameter: waiting would not help.
_REFUSALS = ("28", "3D", "42", "22")
# PgBouncer gives one code to all its errors, whether or not they pass.
_POOLER_REFUSALS = ("unsupported startup parameter", "authentication failed", "no such database")

_URL_FORM = (
    "write postgresql://USER:PASSWORD@HOST:5432/DATABASE, with any of @ : / ? # % [ ] in the password percent-encoded"
)
_READ_ONLY = "PostgreSQL is a standby, or is set to be read-only; the URL must lead to the primary"


class _Target(NamedTuple):
    url: str
    search_path: str | None  # a pooler refuses it as a parameter of the connection
    has_several_hosts: bool


async def connect(url_file: Path, *, writable: bool = True) -> Driver:
    """The file is read each time, so a new password needs no restart. No error repeats any of the URL's password."""
    target = _read(url_file)
    driver = await _dial(url_file, target, writable=writable, statements=1024)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            if target.search_path is not None:
                await driver.execute("SELECT set_config('search_path', $1, false)", target.search_path)
            # Asked, since a pooler repeats what a server said of itself before a failover.
            if writable and await driver.fetchval("SELECT current_setting('transaction_read_only')") == "on":
                raise StoreBusy(_READ_ONLY)
    except BaseException:
        driver.terminate()
        raise
    return driver


async def refuse_shared_sessions(url_file: Path) -> None:
    """A pooler in transaction mode loses notifications, and keeps a session's locks after its client has gone."""
    target, channel, heard = _read(url_file), f"procfab-{uuid.uuid4()}", asyncio.Event()
    with ExitStack() as stack:
        # Without prepared statements, which such a pooler would mix up.
        stack.callback((listener := await _dial(url_file, target, writable=True, statements=0)).terminate)
        stack.callback((sender := await _dial(url_file, target, writable=True, statements=0)).terminate)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await listener.add_listener(channel, lambda *_: heard.set())
                await sender.execute(f'NOTIFY "{channel}"')
        except asyncpg.ReadOnlySQLTransactionError:
            raise StoreBusy(_READ_ONLY) from None
        with suppress(TimeoutError):
            await asyncio.wait_for(heard.wait(), _NOTIFICATION_TIME)
        await listener.execute("SELECT 1", timeout=CONNECT_TIMEOUT)  # a server that is only slow delivers it first
        await asyncio.sleep(0)
    if not heard.is_set():
        raise StoreError(
            f"the URL in {url_file} leads to a pooler in transaction or statement mode, as a notification sent through"
            " it did not arrive; use the pooler's session mode, or connect to PostgreSQL itself"
        )


def describe(error: BaseException) -> str:
    """Without the server's detail, which may quote a row."""
    return str(error).partition("\n")[0] or "no answer in time"


async def _dial(url_file: Path, target: _Target, *, writable: bool, statements: int) -> Driver:
    try:
        return await asyncpg.connect(
            target.url,
            timeout=CONNECT_TIMEOUT,
            statement_cache_size=statements,
            max_cached_statement_lifetime=0,
            server_settings={"application_name": "procfab"},
            target_session_attrs=SessionAttribute.read_write if writable and target.has_several_hosts else None,
        )
    except asyncpg.TargetServerAttributeNotMatched:
        raise StoreBusy(_READ_ONLY) from None
    except asyncpg.ClientConfigurationError as error:
        raise StoreError(f"{url_file} holds a URL that cannot be used: {error}") from None
    except ssl.SSLCertVerificationError as error:  # which is a ValueError too
        raise StoreError(f"cannot trust PostgreSQL: {error}; name its CA in the URL's sslrootcert") from None
    except ValueError:
        raise _not_a_url(url_file) from None
    except FileNotFoundError:
        raise StoreBusy(f"the URL in {url_file} names a certificate, key or socket that is not there") from None
    except FAILURES as error:
        code, words = str(getattr(error, "sqlstate", "")), describe(error)
        if code.startswith(_REFUSALS) or any(refusal in words for refusal in _POOLER_REFUSALS):
            raise StoreError(f"PostgreSQL refuses the URL in {url_file}: {words}") from None
        raise StoreBusy(f"cannot reach PostgreSQL: {words}") from None


def _read(file: Path) -> _Target:
    try:
        url = file.read_text(encoding="utf-8").strip()
        parts = urlsplit(url)
        parameters = dict(parse_qsl(parts.query, strict_parsing=True))
    except OSError as error:
        raise StoreError(f"cannot read PostgreSQL's URL from {file}: {error.strerror}") from None
    except ValueError:
        raise _not_a_url(file) from None
    # With a stray @, part of the password would be taken for a host or a database, and be named in an error.
    if parts.scheme not in ("postgresql", "postgres") or url.count("@") != min(parts.netloc.count("@"), 1):
        raise _not_a_url(file)
    search_path = parameters.pop("search_path", None)
    hosts = parts.netloc.rpartition("@")[2] or parameters.get("host", "")
    return _Target(f"{url.partition('?')[0]}?{urlencode(_for_driver(file, parameters))}", search_path, "," in hosts)


def _for_driver(file: Path, parameters: dict[str, str]) -> dict[str, str]:
    """What libpq's URLs may have, and asyncpg does not know."""
    if parameters.pop("channel_binding", "prefer") not in ("prefer", "disable"):
        raise StoreError(
            f"the URL in {file} requires channel_binding, which the driver lacks; remove that, and have the server"
            " verified with sslmode=verify-full and sslrootcert, which may be system"
        )
    if parameters.get("sslrootcert") == "system":
        if parameters.setdefault("sslmode", "verify-full") != "verify-full":  # anyone can get a public certificate
            raise StoreError(f"the URL in {file} has sslrootcert=system, which needs sslmode=verify-full")
        paths = ssl.get_default_verify_paths()
        parameters["sslrootcert"] = paths.cafile or paths.openssl_cafile
    return parameters


def _not_a_url(file: Path) -> StoreError:
    return StoreError(f"{file} does not hold a PostgreSQL URL; {_URL_FORM}")

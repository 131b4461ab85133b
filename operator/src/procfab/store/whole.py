"""A store's database as a whole, to copy from or to fill. For functions that `bridge.call` runs."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

import asyncpg

from procfab.model.settings import StoreSettings
from procfab.store import sqlite
from procfab.store.archive import BadBackup
from procfab.store.bridge import wait
from procfab.store.connecting import FAILURES, describe, refuse_shared_sessions
from procfab.store.connection import Connection, StoreError
from procfab.store.session import Session, open_session

_SMALL_ROW = 2**14  # bytes of text
_SMALL_ROWS_AT_ONCE = 500


class Whole(Connection, Protocol):
    def columns(self, table: str) -> dict[str, str]:
        """Each one's type. Empty if there is no such table."""

    def scan(self, table: str, columns: dict[str, str]) -> Iterator[Sequence[object]]:
        """Every row, with only a few megabytes in memory at once."""

    def insert(self, sql: str, rows: list[list[Any]]) -> None: ...


Vet = Callable[[Whole], list[str]]  # raises if the store must not be overwritten, and else names its tables


def snapshot(settings: StoreSettings, *, alone: bool) -> AbstractContextManager[Whole]:
    if settings.postgres_url_file:
        return _postgres_snapshot(settings.postgres_url_file, alone)
    assert settings.path
    return _sqlite_snapshot(settings.path, alone)


def blank(settings: StoreSettings, vet: Vet, *, replace: bool) -> AbstractContextManager[Whole]:
    """An empty database, which takes the store's place if the block ends well."""
    if settings.postgres_url_file:
        return _postgres_blank(settings.postgres_url_file, vet)
    assert settings.path
    return _sqlite_blank(settings.path, vet, replace)


class _Sqlite:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._db.execute(sql, parameters).fetchall()

    def columns(self, table: str) -> dict[str, str]:
        return dict(self.execute("SELECT name, upper(type) FROM pragma_table_info(?) ORDER BY cid", [table]))

    def scan(self, table: str, columns: dict[str, str]) -> Iterator[Sequence[object]]:
        return self._db.execute(f"SELECT {', '.join(columns)} FROM {table}")

    def insert(self, sql: str, rows: list[list[Any]]) -> None:
        try:
            self._db.executemany(sql, rows)
        except (sqlite3.IntegrityError, OverflowError, UnicodeError) as error:
            raise BadBackup(f"the store does not take one of its rows ({error})") from None


@contextmanager
def _sqlite_snapshot(path: Path, alone: bool) -> Iterator[Whole]:
    try:
        with sqlite.lock(path) if alone else nullcontext(), closing(sqlite.read_only(path)) as db:
            db.execute("BEGIN")
            yield _Sqlite(db)
    except sqlite3.Error as error:
        raise StoreError(f"cannot read {path}: {error}") from error


@contextmanager
def _sqlite_blank(path: Path, vet: Vet, replace: bool) -> Iterator[Whole]:
    """A new file, so that even a store that can no longer be read can be replaced."""
    new = path.with_suffix(".restoring")
    with sqlite.lock(path):
        try:
            with closing(sqlite.read_only(path)) as old:
                vet(_Sqlite(old))
        except sqlite3.Error as error:
            if not replace:
                raise StoreError(f"cannot read {path}: {error}; pass --replace to overwrite it") from error
        try:
            new.unlink(missing_ok=True)
            with closing(sqlite3.connect(new, isolation_level=None)) as db:
                db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL; BEGIN")
                yield _Sqlite(db)
                db.execute("COMMIT")
            _swap(new, path)
        except sqlite3.Error as error:
            raise StoreError(f"cannot write {new}: {error}") from error
        finally:
            new.unlink(missing_ok=True)


def _swap(new: Path, path: Path) -> None:
    """The old file's log would be applied to the new one. It is folded in first, so that a crash here loses nothing."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as old:
        old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    new.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class _Postgres:
    def __init__(self, session: Session) -> None:
        self._session = session

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._session.execute(sql, parameters)

    def columns(self, table: str) -> dict[str, str]:
        return dict(
            self.execute(
                "SELECT attname, upper(format_type(atttypid, NULL)) FROM pg_attribute"
                " WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                [table],
            )
        )

    def scan(self, table: str, columns: dict[str, str]) -> Iterator[Sequence[object]]:
        """A row may hold many megabytes, so the large ones come one by one."""
        size = " + ".join(f"coalesce(octet_length({name}), 0)" for name, kind in columns.items() if kind == "TEXT")
        for test, count in (("<", _SMALL_ROWS_AT_ONCE), (">=", 1)):
            cursor = f"{table}_{count}"  # a FETCH is prepared once, with its columns
            self.execute(
                f"DECLARE {cursor} CURSOR FOR SELECT {', '.join(columns)} FROM {table} WHERE {size} {test} {_SMALL_ROW}"
            )
            while rows := self.execute(f"FETCH {count} FROM {cursor}"):
                yield from rows

    def insert(self, sql: str, rows: list[list[Any]]) -> None:
        try:
            self._session.execute_many(sql, [*rows])
        except (asyncpg.IntegrityConstraintViolationError, asyncpg.DataError) as error:
            raise BadBackup(f"the store does not take one of its rows ({describe(error)})") from None


@contextmanager
def _connected(url_file: Path, *, alone: bool) -> Iterator[Session]:
    """Only the primary knows which operators have the store open."""
    try:
        if alone:
            wait(refuse_shared_sessions(url_file))
        with closing(wait(open_session(url_file, only_reads=not alone))) as session:
            session.script("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
            if alone:
                session.exclude_operators()
            yield session
    except BrokenPipeError:  # of the backup's reader, not the server
        raise
    except FAILURES as error:
        raise StoreError(f"the copy failed: {describe(error)}") from None


@contextmanager
def _postgres_snapshot(url_file: Path, alone: bool) -> Iterator[Whole]:
    with _connected(url_file, alone=alone) as session:
        session.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield _Postgres(session)


@contextmanager
def _postgres_blank(url_file: Path, vet: Vet) -> Iterator[Whole]:
    with _connected(url_file, alone=True) as session:
        session.script("BEGIN")
        store = _Postgres(session)
        if tables := vet(store):
            session.script(f"DROP TABLE IF EXISTS store, receipts, {', '.join(tables)}")
        yield store
        try:
            session.script("COMMIT")
        except FAILURES as error:
            raise StoreError(f"it is not known whether the restore was kept: {describe(error)}; run it again") from None

"""The store in PostgreSQL, which several operators may share.

Each operator runs its transactions one after another and commits them in batches, as with SQLite. Between operators,
writers take turns under one lock, so nothing can deadlock or starve, and readers take no lock:

1. A batch starts on a snapshot.
2. Before its first write it takes the lock, if that is free and nobody has written since the snapshot.
3. Otherwise it starts again, and this time waits for the lock before it reads anything, the clock included.

A batch that writes also writes a receipt. If the answer to its COMMIT is lost, the receipt tells whether it was kept.
`pg_xact_status` could not: after a crash or a failover, the server may give the same number to another transaction.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import asyncpg

from procfab.store import bridge
from procfab.store.base import Change, T
from procfab.store.connecting import FAILURES, describe, refuse_shared_sessions
from procfab.store.connection import StoreBusy, StoreError
from procfab.store.jobs import Batch, Job, Jobs
from procfab.store.schema import migrate
from procfab.store.session import WRITERS, Session, open_session

PATIENCE = 5.0  # how long the database may be away before callers are refused
_PAUSE = 0.2  # between attempts to reach it
_ANSWER_TIMEOUT = 20.0  # a server that is silent for so long is taken for lost

_RECEIPTS = "CREATE TABLE IF NOT EXISTS receipts (writer TEXT PRIMARY KEY, batch BIGINT, written_at TIMESTAMPTZ)"
# Every writer updates the one row of `store`, so this fails on a snapshot that another writer has outdated.
_CLAIM = f"""
    WITH claimed AS (UPDATE store SET version = version WHERE pg_try_advisory_xact_lock(?, {WRITERS}) RETURNING id)
    INSERT INTO receipts SELECT ?, ?, now() FROM claimed
    ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch, written_at = excluded.written_at RETURNING batch
"""
# Bad data, a broken constraint, a value past a limit: one transaction's fault, and no reason to refuse the others.
_OWN_FAULTS = ("22", "23", "54")
_REPLACED = "the database has lost commits, or holds another store"

log = logging.getLogger("procfab.store")


class _Overtaken(BaseException):
    """Another operator is writing or has written. As a BaseException, it passes an operation's own handlers."""


class _Broken(BaseException):
    """A statement failed, and took the whole batch with it. Its cause says why."""


class PostgresStore:
    def __init__(self, url_file: Path, identity: str, replaced: Callable[[], None] = lambda: None) -> None:
        """`identity` is what `prepare` returned. It connects when it needs to.

        If the database turns out to have lost commits, or to hold another store, this calls `replaced` and refuses
        everything from then on. Only a new start compares the store with the objects.
        """
        self.identity = identity
        self._url_file = url_file
        self._replaced = replaced
        self._is_replaced = False
        self._jobs = Jobs(self._commit)
        self._session: Session | None = None
        self._writer = str(uuid.uuid4())
        self._batches = 0
        self._last_kept = 0
        self._in_doubt: int | None = None  # the batch whose COMMIT has not been answered
        self._away_since: float | None = None
        self._last_cause = ""
        self._closing = False

    async def transact(self, change: Change[T], committed: Callable[[T], None]) -> T:
        return await self._jobs.submit(change, committed)

    async def close(self) -> None:
        self._closing = True
        await self._jobs.drain()
        self._disconnect()

    async def _commit(self, jobs: Batch) -> None:
        while True:
            try:
                await bridge.call(self._attempt, self._session or await self._connect(), jobs)
            except Exception as error:
                self._disconnect()
                if self._gives_up(jobs.jobs, describe(error)):
                    return
                await asyncio.sleep(_PAUSE)
            else:
                if self._away_since is not None:
                    log.info("PostgreSQL answers again")
                self._away_since = None
                return

    def _gives_up(self, jobs: list[Job], cause: str) -> bool:
        """Those whose COMMIT is in doubt wait on, since neither answer would be true."""
        if self._away_since is None:
            self._away_since, self._last_cause = time.monotonic(), ""
        if cause != self._last_cause:
            self._last_cause = cause
            log.warning("PostgreSQL fails, and will be tried again: %s", cause)
        if time.monotonic() - self._away_since < PATIENCE and not (self._closing or self._is_replaced):
            return False
        self._jobs.refuse_waiting(lambda: StoreError(f"the store cannot commit: {cause}"))
        if self._in_doubt is None:
            for job in jobs:
                job.error = StoreError(f"the store cannot commit: {cause}")
        elif self._closing or self._is_replaced:
            self._in_doubt = None
            for job in jobs:
                job.error = ConnectionError(f"it is not known whether the store committed: {cause}")
        else:
            return False
        return True

    async def _connect(self) -> Session:
        if not self._is_replaced:
            session = self._session = await open_session(self._url_file, _ANSWER_TIMEOUT)
            if await bridge.call(self._is_as_left, session):
                return session
            log.critical("%s; stopping", _REPLACED)
            self._is_replaced = True
            self._replaced()
        raise StoreError(_REPLACED)

    def _is_as_left(self, session: Session) -> bool:
        session.attend()
        session.script("SET statement_timeout = '15s'")
        try:
            ((identity, batch),) = session.execute(
                "SELECT id, (SELECT batch FROM receipts WHERE writer = ?) FROM store", [self._writer]
            )
        except asyncpg.UndefinedTableError:
            return False
        return bool(identity == self.identity and (batch or 0) >= self._last_kept)

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _attempt(self, session: Session, jobs: Batch) -> None:
        if self._in_doubt is not None and self._was_kept(session):
            return
        self._batches += 1
        alone = False
        refused: list[Job] = []
        while True:
            batch = _Run(session, self._writer, self._batches)
            try:
                batch.run((job for job in jobs.filling() if job not in refused), alone)
                break
            except _Overtaken:
                alone = True
            except _Broken as broken:
                error = broken.__cause__
                assert isinstance(error, Exception)
                if not str(getattr(error, "sqlstate", "")).startswith(_OWN_FAULTS) or batch.job is None:
                    raise error from None
                batch.job.error = ValueError(f"the store cannot hold this: {describe(error)}")
                refused.append(batch.job)
            session.script("ROLLBACK")
        self._in_doubt = self._batches if batch.has_claimed else None
        session.script("COMMIT")
        self._resolve(kept=batch.has_claimed)

    def _was_kept(self, session: Session) -> bool:
        session.begin_alone()  # the batch held the lock, so by now it has ended one way or the other
        found = session.execute("SELECT 1 FROM receipts WHERE writer = ? AND batch = ?", [self._writer, self._in_doubt])
        session.script("ROLLBACK")
        self._resolve(kept=bool(found))
        return bool(found)

    def _resolve(self, *, kept: bool) -> None:
        self._in_doubt = None
        if kept:
            self._last_kept = self._batches


class _Run:
    """One run of some jobs, up to their COMMIT. It is their connection, and so sees each one's first write."""

    def __init__(self, session: Session, writer: str, number: int) -> None:
        self.job: Job | None = None
        self.has_claimed = False
        self._session = session
        self._receipt = (writer, number)
        self._has_savepoint = False

    def run(self, jobs: Iterable[Job], alone: bool) -> None:
        if alone:
            self._session.begin_alone()
        else:
            self._session.script("BEGIN ISOLATION LEVEL REPEATABLE READ")
        for job in jobs:
            self.job, self._has_savepoint, job.error = job, False, None
            try:
                job.run(self)
            except Exception as error:
                job.error = error
                if self._has_savepoint:
                    self._session.script("ROLLBACK TO job")

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            if not self._has_savepoint and not _only_reads(sql):
                self._claim()
                self._session.script("SAVEPOINT job")
                self._has_savepoint = True
            return self._session.execute(sql, parameters)
        except asyncpg.SerializationError:
            raise _Overtaken from None
        except FAILURES as error:
            raise _Broken from error

    def _claim(self) -> None:
        if not self.has_claimed and not self._session.execute(_CLAIM, [self._session.schema, *self._receipt]):
            raise _Overtaken
        self.has_claimed = True


def _only_reads(sql: str) -> bool:
    return sql.startswith("SELECT") or (
        sql.startswith("WITH") and not any(verb in sql for verb in ("INSERT", "UPDATE", "DELETE"))
    )


async def prepare(url_file: Path) -> str:
    """Brings the schema up to date, and returns the store's identity. Operators that start together take turns."""

    def migrate_alone(session: Session) -> str:
        session.attend()
        session.begin_alone()
        # While a change of schema waits for a reader, such as a backup, every replica waits too.
        session.script("SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = 0")
        identity = migrate(session)
        session.execute(_RECEIPTS)
        session.execute("DELETE FROM receipts WHERE written_at < now() - interval '30 days'")
        session.script("COMMIT")
        return identity

    try:
        await refuse_shared_sessions(url_file)
        session = await open_session(url_file)
        try:
            return await bridge.call(migrate_alone, session)
        finally:
            session.close()
    except (asyncpg.SyntaxOrAccessError, asyncpg.DataError, asyncpg.IntegrityConstraintViolationError) as error:
        raise StoreError(
            f"cannot set up the store in PostgreSQL: {describe(error)}; its user needs a schema of its own"
        ) from None
    except FAILURES as error:
        raise StoreBusy(f"cannot set up the store in PostgreSQL yet: {describe(error)}") from None

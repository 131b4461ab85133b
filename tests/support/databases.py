"""An empty database of either kind. The `database` and `make_database` fixtures run a test on each."""

import asyncio
import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from procfab.blobs.places import Blobs
from procfab.model.settings import FileSettings, StoreSettings
from procfab.store import archive, backup
from procfab.store.connection import StoreBusy
from procfab.store.postgres import PostgresStore, prepare
from procfab.store.sqlite import SqliteStore
from tests.support import postgres


class SqliteDatabase:
    def __init__(self, folder):
        self.path = folder / "store.db"
        self.settings = StoreSettings(path=self.path)

    def open(self):
        return SqliteStore(self.path, durable=False)

    def sql(self, statement):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            return "\n".join("|".join(map(str, row)) for row in db.execute(statement))

    def tables(self):
        return sorted(self.sql("SELECT name FROM sqlite_master WHERE type = 'table'").split())

    def columns(self, table):
        return set(self.sql(f"SELECT name FROM pragma_table_info('{table}')").split())

    def image(self):
        """It differs if anything at all has been written."""
        return self.path.read_bytes() if self.path.exists() else None


class PostgresDatabase:
    """Each store that it opens is another replica's."""

    def __init__(self, folder, server=None):
        self.server = server or postgres.shared()
        self.schema = self.server.new_schema()
        self.url_file = folder / "url"
        self.url_file.write_text(self.server.url(self.schema))
        self.settings = StoreSettings(postgresUrlFile=self.url_file)

    def open(self):
        with ThreadPoolExecutor(1) as thread:  # so that it can be called with or without a running loop
            return PostgresStore(self.url_file, thread.submit(asyncio.run, prepare(self.url_file)).result())

    def sql(self, statement):
        return self.server.sql(f"SET search_path = {self.schema}; {statement}")

    def tables(self):
        return sorted(self.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()").split())

    def columns(self, table):
        return set(
            self.sql(f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0").split()
        )

    def image(self):
        """Every row, with its file, its place there and the transaction that wrote it."""
        rows = (f"SELECT tableoid, ctid, xmin, * FROM {table};" for table in self.tables())
        return self.sql("".join(rows)) or None


def blobs_of(database, **files):
    return Blobs(FileSettings(**files), database.settings)


async def back_up(database, **files):
    await backup.back_up(database.settings, file := io.BytesIO(), blobs_of(database, **files))
    return file.getvalue()


async def restore(database, data, replace=False, **files):
    """It waits, as the command does: the server takes a moment to notice that a store was closed."""
    async with asyncio.timeout(60):
        while True:
            try:
                reader, blobs = archive.Reader(io.BytesIO(data)), blobs_of(database, **files)
                return await backup.restore(database.settings, reader, blobs, replace=replace)
            except StoreBusy:
                await asyncio.sleep(0.02)


KINDS = {"sqlite": SqliteDatabase, "postgres": PostgresDatabase}

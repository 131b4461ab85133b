"""An empty database of either kind. The `database` and `make_database` fixtures run a test on each."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from procfab.model.settings import StoreSettings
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


KINDS = {"sqlite": SqliteDatabase, "postgres": PostgresDatabase}

import hashlib
import re
from importlib import resources

import pytest

from procfab.model.records import RECORDS
from procfab.store import schema
from procfab.store.connection import StoreError
from procfab.store.rows import layout
from tests.support.stores import add, ids, run

# Stores have run these. A change of schema is a new file, and gets a line here.
RELEASED = {
    "0001_initial.sql": "47bc5a26fb3404fc",
    "0002_replicas.sql": "da54b50566e5b3fa",
    "0003_journal_size.sql": "53e554bb68bb89d3",
}


def test_released_migrations_never_change():
    folder = resources.files("procfab.store") / "migrations"
    assert {name: hashlib.sha256((folder / name).read_bytes()).hexdigest()[:16] for name in RELEASED} == RELEASED


def test_migrations_are_numbered_without_a_gap_or_a_tie():
    names = sorted(file.name for file in (resources.files("procfab.store") / "migrations").iterdir())
    assert [int(re.match(r"\d{4}", name)[0]) for name in names] == list(range(1, len(names) + 1))


async def test_the_migrations_give_each_record_exactly_its_columns(store, database):
    assert {r.table: database.columns(r.table) for r in RECORDS} == {r.table: set(layout(r).columns) for r in RECORDS}


async def test_a_backup_takes_every_table_of_records(store, database):
    assert set(schema.tables(len(schema.migrations()))) == set(database.tables()) - {"store", "receipts"}


async def test_a_later_release_migrates_and_an_earlier_one_then_refuses_it_untouched(database, monkeypatch):
    first = database.open()
    await run(first, add("a"))
    await first.close()
    known = schema.migrations()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda: [*known, "CREATE TABLE later (id TEXT);"])
        later = database.open()
        assert (later.identity, await ids(later), database.columns("later")) == (first.identity, ["a"], {"id"})
        await later.close()
    before = database.image()
    with pytest.raises(StoreError, match="install the release that wrote it"):
        database.open()
    assert database.image() == before


def test_a_migration_that_fails_leaves_no_trace(database, monkeypatch):
    monkeypatch.setattr(schema, "migrations", lambda: ["CREATE TABLE half (id TEXT); NONSENSE"])
    with pytest.raises(StoreError, match="syntax error"):
        database.open()
    assert database.tables() == []

import asyncio
import resource
import sqlite3
from contextlib import closing

import pytest

from procfab.model.records import RECORDS, Payload
from procfab.store import schema
from procfab.store.connection import StoreError
from procfab.store.rows import layout
from procfab.store.sqlite import SqliteStore, StoreBusy


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
async def store(path):
    store = SqliteStore(path)
    yield store
    await store.close()


def run(store, change):
    return store.transact(change, lambda _: None)


def add(id, body=""):
    return lambda tx: tx.add(Payload(id=id, owner="test", body=body))


async def ids(store):
    return [payload.id for payload in await run(store, lambda tx: tx.find(Payload, order="id"))]


@pytest.mark.parametrize("record", RECORDS)
async def test_the_migrations_give_each_record_exactly_its_columns(store, record):
    assert {row[1] for row in store.execute(f"PRAGMA table_info({record.table})")} == set(layout(record).columns)


async def test_a_transaction_that_raises_keeps_nothing_and_spares_those_that_share_its_commit(store):
    def fail(tx):
        add("b")(tx)
        raise ValueError("no")

    results = await asyncio.gather(*(run(store, c) for c in (add("a"), fail, add("c"))), return_exceptions=True)
    assert isinstance(results[1], ValueError)
    assert await ids(store) == ["a", "c"]


async def test_a_question_that_is_asked_again_sees_every_kind_of_change_between(store):
    def change(tx):
        steps = [
            add("a", "2"),
            add("b", "3"),
            lambda tx: setattr(tx.load(Payload, "b"), "body", "1"),
            lambda tx: setattr(tx.load(Payload, "a"), "owner", "other"),
            lambda tx: tx.set_all(Payload, "owner", "test", id="a"),
            lambda tx: tx.remove_all(Payload, body="1"),
        ]
        seen = []
        for step in steps:
            step(tx)
            seen.append("".join(payload.id for payload in tx.find(Payload, owner="test", order="body")))
        return seen

    assert await run(store, change) == ["a", "ab", "ba", "b", "ba", "a"]


async def test_a_row_is_one_object_and_queries_see_its_changes(store):
    def change(tx):
        tx.load(Payload, "a").body = "new"
        return tx.first(Payload, body="new") is tx.get(Payload, "a")

    await run(store, add("a"))
    assert await run(store, change)


async def test_text_stays_text(store):
    text = "'); DROP TABLE payloads; -- ? %s æ😀"
    await run(store, add(text, text))
    assert (await run(store, lambda tx: tx.first(Payload, body=text))).id == text


async def test_a_commit_is_announced_even_if_its_caller_has_gone(store):
    announced = asyncio.Event()
    caller = asyncio.create_task(store.transact(add("a"), lambda _: announced.set()))
    await asyncio.sleep(0)
    caller.cancel()
    await announced.wait()
    assert await ids(store) == ["a"]


async def test_a_full_store_refuses_and_recovers(store):
    await run(store, add("a"))
    store.execute("PRAGMA max_page_count = 200")
    with pytest.raises(StoreError, match="full"):
        await run(store, add("b", "x" * 2**22))
    await run(store, add("c"))
    assert await ids(store) == ["a", "c"]


async def test_one_operator_at_a_time(store, path):
    with pytest.raises(StoreBusy):
        SqliteStore(path)


async def test_a_later_release_migrates_and_an_earlier_one_then_refuses_it_untouched(path, monkeypatch):
    first = SqliteStore(path)
    await run(first, add("a"))
    await first.close()
    known = schema.migrations()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda: [*known, "CREATE TABLE later (id TEXT);"])
        later = SqliteStore(path)
        assert (later.identity, await ids(later), later.execute("SELECT * FROM later")) == (first.identity, ["a"], [])
        await later.close()
    before = path.read_bytes()
    with pytest.raises(StoreError, match="install the release that wrote it"):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_a_migration_that_fails_leaves_no_trace(path, monkeypatch):
    monkeypatch.setattr(schema, "migrations", lambda: ["CREATE TABLE half (id TEXT); NONSENSE"])
    with pytest.raises(StoreError):
        SqliteStore(path)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT name FROM sqlite_master").fetchall() == []


def test_a_file_that_is_not_a_store_is_named_and_kept(path):
    path.write_text("notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        SqliteStore(path)
    assert path.read_text() == "notes " * 100


async def test_a_store_whose_files_cannot_grow_is_waited_for(path):
    await SqliteStore(path).close()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(StoreBusy, match="if its volume is full"):
            SqliteStore(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await SqliteStore(path).close()

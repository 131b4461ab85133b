"""What is peculiar to a store in a file."""

import resource
import subprocess
import sys

import pytest

from procfab.store.connection import StoreBusy, StoreError
from procfab.store.sqlite import SqliteStore
from tests.support.stores import add, ids, run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
async def store(path):
    store = SqliteStore(path)
    yield store
    await store.close()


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


async def test_a_newer_store_keeps_even_the_log_that_its_killed_operator_left(path):
    await SqliteStore(path).close()
    killed = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", killed, path, "UPDATE store SET version = 999"], check=True)
    files = (path, path.with_suffix(".db-wal"))
    before = [file.read_bytes() for file in files]
    with pytest.raises(StoreError, match="schema version 999"):
        SqliteStore(path)
    assert [file.read_bytes() for file in files] == before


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

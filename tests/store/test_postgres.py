"""Several operators on one database, and a database or an operator that fails."""

import asyncio
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import asyncpg
import pytest

from procfab.model.records import Payload
from procfab.store import bridge, postgres, schema, session
from procfab.store.connection import StoreBusy, StoreError
from procfab.store.opening import open_store
from procfab.store.postgres import PostgresStore, prepare
from tests.support.databases import PostgresDatabase
from tests.support.postgres import Postgres
from tests.support.stores import add, ids, run
from tests.support.wire import Wire


@pytest.fixture
def database(tmp_path):
    return PostgresDatabase(tmp_path)


@pytest.fixture
async def replica(database):
    async with AsyncExitStack() as stack:

        async def start(**options):
            store = PostgresStore(database.url_file, await prepare(database.url_file), **options)
            stack.push_async_callback(store.close)
            return store

        yield start


@pytest.fixture
async def wire(database):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        async with Wire(database.server, Path(folder)) as wire:
            database.url_file.write_text(database.server.url(database.schema, folder))
            yield wire


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE", 0)


def increment(tx):
    counter = tx.load(Payload, "n")
    counter.body = str(int(counter.body) + 1)
    return int(counter.body)


async def until(database, question):
    while await asyncio.to_thread(database.sql, f"SELECT {question}") != "t":
        await asyncio.sleep(0.02)


def someone_waits(database):
    lock = "locktype = 'advisory' AND classid = current_schema()::regnamespace"
    return until(database, f"EXISTS (SELECT FROM pg_locks WHERE {lock} AND NOT granted)")


async def test_contending_replicas_lose_no_update_and_all_get_through(replica):
    stores = [await replica() for _ in range(3)]
    await run(stores[0], add("n", "0"))

    async def client(store):
        return [await run(store, increment) for _ in range(10)]

    seen = await asyncio.gather(*(client(store) for store in stores for _ in range(7)))
    assert sorted(number for numbers in seen for number in numbers) == list(range(1, 211))


async def test_two_replicas_that_each_read_before_the_other_writes_do_not_both_write(replica):
    both_have_read, runs = asyncio.Barrier(2), []

    def add_if_none(id):
        def change(tx):
            is_empty = not tx.exists(Payload)
            runs.append(id)
            if len(runs) <= 2:
                bridge.wait(both_have_read.wait())
            return is_empty and add(id)(tx)

        return change

    first, second = await replica(), await replica()
    await asyncio.gather(run(first, add_if_none("a")), run(second, add_if_none("b")))
    assert await ids(first) in (["a"], ["b"])


async def test_a_writer_reads_the_clock_after_its_wait_and_readers_never_wait(replica, database):
    holder, waiter, reader = await replica(), await replica(), await replica()
    holding, go_on = asyncio.Event(), asyncio.Event()

    def hold(tx):
        add("a")(tx)
        tx.flush()
        holding.set()
        bridge.wait(go_on.wait())
        raise ValueError("nothing is kept")

    held = asyncio.create_task(run(holder, hold))
    await holding.wait()
    waiting = asyncio.create_task(run(waiter, lambda tx: add("b", str(time.monotonic()))(tx)))
    await someone_waits(database)
    assert await ids(reader) == []
    released = time.monotonic()
    go_on.set()
    await asyncio.gather(held, return_exceptions=True)
    assert float((await waiting).body) > released


@pytest.mark.parametrize("where", ["before its writes", "between statements", "within a statement"])
async def test_a_frozen_replica_loses_the_lock_and_starts_over_when_it_thaws(replica, monkeypatch, where):
    frozen, other = await replica(), await replica()
    monkeypatch.setattr(session, "SILENCE", 0.3)
    await run(other, add("n", "0"))
    is_frozen, thaw = asyncio.Event(), asyncio.Event()

    def freeze(tx):
        number = increment(tx)
        if where != "before its writes":
            tx.flush()
        if tx.held and not thaw.is_set():
            if where == "within a statement":  # the server has parsed it, and waits for the rest
                bridge.wait(frozen.links[-1].session.driver.prepare("SELECT 1"))
            is_frozen.set()
            bridge.wait(thaw.wait())
        return number

    late = asyncio.create_task(run(frozen, freeze))
    await is_frozen.wait()
    assert await run(other, increment) == 1
    monkeypatch.undo()
    thaw.set()
    assert await late == 2


async def test_replicas_that_start_together_make_one_store(database):
    assert len(set(await asyncio.gather(*(prepare(database.url_file) for _ in range(4))))) == 1


async def test_a_migration_yields_to_a_long_reader_and_a_running_replica_outlives_it(replica, database, monkeypatch):
    older, known = await replica(), schema.migrations()
    await run(older, add("n", "0"))
    assert await run(older, increment) == 1
    monkeypatch.setattr(schema, "migrations", lambda: [*known, "ALTER TABLE payloads ADD COLUMN later TEXT"])
    with closing(await session.open_session(database.url_file)) as reader:
        await bridge.call(reader.script, "BEGIN; SELECT FROM payloads")
        with pytest.raises(StoreBusy, match="lock timeout"):
            await prepare(database.url_file)
    await (await open_store(database.settings)).close()
    assert ("later" in database.columns("payloads"), await run(older, increment)) == (True, 2)


@pytest.mark.parametrize("fault", ["lose it", "lose its answer", "delay it"])
async def test_a_commit_with_no_answer_is_kept_and_announced_exactly_once(wire, replica, database, fault):
    store, announced = await replica(), []
    await run(store, add("n", "0"))
    wire.at_commit = fault
    caller = asyncio.create_task(store.transact(increment, announced.append))
    if fault == "delay it":
        await someone_waits(database)
        wire.deliver.set()
    assert await caller == 1
    assert (await run(store, increment), announced, wire.broke.is_set()) == (2, [1], True)


async def test_while_a_commit_is_in_doubt_its_caller_waits_and_others_are_refused(wire, replica, impatient):
    store = await replica()
    wire.at_commit, wire.stays_down = "lose its answer", True
    in_doubt = asyncio.create_task(run(store, add("kept")))
    await wire.broke.wait()
    with pytest.raises(StoreError, match="the store cannot commit"):
        await run(store, add("refused"))
    assert not in_doubt.done()
    wire.is_down = False
    await in_doubt
    assert await ids(store) == ["kept"]


async def test_closing_with_a_commit_in_doubt_does_not_say_that_nothing_was_kept(wire, replica):
    store = await replica()
    wire.at_commit, wire.stays_down = "lose its answer", True
    in_doubt = asyncio.create_task(run(store, add("kept")))
    await wire.broke.wait()
    await store.close()
    with pytest.raises(ConnectionError, match="not known whether"):
        await in_doubt


async def test_a_server_that_has_gone_silent_is_given_up(replica, monkeypatch):
    monkeypatch.setattr(postgres, "_ANSWER_TIMEOUT", 0.3)
    monkeypatch.setattr(postgres, "PATIENCE", 0)
    store = await replica()
    with pytest.raises(StoreError, match="no answer in time"):
        await run(store, lambda tx: tx.query("SELECT pg_sleep(3)"))
    monkeypatch.undo()
    assert await ids(store) == []


async def test_callers_outlast_a_crash_of_the_server_and_so_does_an_operator_that_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE", 120)
    with closing(Postgres()) as server:
        database = PostgresDatabase(tmp_path, server)
        store = database.open()
        await run(store, add("n", "0"))
        server.crash()
        waiting = asyncio.gather(run(store, increment), open_store(database.settings))
        await asyncio.to_thread(server.start)
        number, newcomer = await waiting
        assert (number, await run(newcomer, increment)) == (1, 2)
        await asyncio.gather(store.close(), newcomer.close())


@pytest.mark.parametrize(
    "loss", ["UPDATE receipts SET batch = 0", "UPDATE store SET id = 'another'", "DROP TABLE store, receipts"]
)
async def test_a_database_that_comes_back_older_or_other_stops_the_operator(replica, database, loss):
    stops = []
    store = await replica(replaced=lambda: stops.append(True))
    await run(store, add("a"))
    theirs = "locktype = 'advisory' AND classid = current_schema()::regnamespace"
    database.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE {theirs}; {loss}")
    for _ in range(2):
        with pytest.raises(StoreError, match="has lost commits, or holds another store"):
            await run(store, add("b"))
    assert (stops, database.sql("SELECT id FROM payloads")) == ([True], "a")


OPERATOR = """
import asyncio, signal, sys
from procfab.model.settings import StoreSettings
from procfab.store.opening import open_store

async def main():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # as good as a drain that never ends
    store = await open_store(StoreSettings(postgresUrlFile=sys.argv[1]))
    await store.transact(lambda tx: tx.query("UPDATE store SET id = 'another'"), print)
    await store.transact(lambda tx: tx.query("SELECT pg_terminate_backend(pg_backend_pid())"), print)

asyncio.run(main())
"""


async def test_the_operator_then_exits_without_waiting_for_anything(database):
    program = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OPERATOR, database.url_file, stderr=asyncio.subprocess.PIPE
    )
    _, log = await program.communicate()
    assert (program.returncode, log.decode().splitlines()[-1]) == (1, f"{postgres._REPLACED}; stopping")


async def test_a_new_url_is_used_at_the_next_connection(wire, replica, database):
    store = await replica()
    await run(store, add("a"))
    wire.is_down = True
    database.url_file.write_text(database.server.url(database.schema))
    assert await ids(store) == ["a"]


async def test_a_role_whose_default_is_a_snapshot_still_reads_what_is_current_under_a_lock(replica, database):
    database.url_file.write_text(f"{database.url_file.read_text()}&default_transaction_isolation=serializable")
    setting = "SELECT current_setting('transaction_isolation')"
    assert await run(await replica(), lambda tx: tx.query(setting)[0][0]) == "read committed"


async def test_the_release_with_one_lock_is_made_to_take_it_before_it_reads(replica, database):
    """Its claim succeeds on a snapshot if the row of `store` is unchanged."""
    await replica()
    with closing(await session.open_session(database.url_file)) as older:
        with pytest.raises(asyncpg.SerializationError):
            await bridge.call(older.script, "BEGIN ISOLATION LEVEL REPEATABLE READ; UPDATE store SET version = version")
        await bridge.call(older.script, "ROLLBACK")
        await bridge.call(older.begin_alone)
        assert await bridge.call(older.script, "UPDATE store SET version = version") == "UPDATE 1"

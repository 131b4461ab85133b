"""`procfab-store`, from each kind of database to each."""

import asyncio
import gzip
import io
import tracemalloc

import pytest

from procfab.model.records import Payload, SpendBucket
from procfab.store import archive, backup, bridge, schema
from procfab.store.connection import StoreBusy, StoreError
from tests.support.backups import command, resealed
from tests.support.databases import KINDS, SqliteDatabase, back_up, blobs_of, restore
from tests.support.stores import add, ids, run

TEXTS = ["plain", 'a\0b\1\n\r\u2028"\\ æ😀', "x" * 100_000]


async def fill(database, *names):
    store = database.open()
    await asyncio.gather(*(run(store, add(name, TEXTS[n % 3])) for n, name in enumerate(names)))
    await run(store, lambda tx: tx.add(SpendBucket(id="t", contract="c", minute=0.1, tokens=2**63 - 1)))
    await store.close()
    return store.identity


@pytest.fixture
async def saved(tmp_path):
    source = SqliteDatabase(tmp_path)
    await fill(source, *"abc")
    return await back_up(source)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_store_moves_with_its_identity_and_every_value(database, kind, tmp_path):
    identity, target = await fill(database, *"abc"), KINDS[kind](tmp_path)
    data = await back_up(database)
    await restore(target, data)
    assert sorted((await back_up(target)).split(b"\n")[:-2]) == sorted(data.split(b"\n")[:-2])
    store = target.open()
    assert (store.identity, [each.body for each in await run(store, lambda tx: tx.find(Payload))]) == (identity, TEXTS)
    await run(store, add("d"))
    await store.close()


async def test_the_commands_back_up_a_running_store_and_restore_a_stopped_one(database, tmp_path):
    store = database.open()
    await run(store, add("a"))
    made = command(database, tmp_path, "backup")
    assert made.stderr.decode().startswith(f"backed up store {store.identity}")
    assert command(database, tmp_path, "verify", input=made.stdout).returncode == 0
    await run(store, add("b"))
    refused = command(database, tmp_path, "restore", "--replace", "--wait=0", input=made.stdout)
    assert (refused.returncode, b"an operator or a restore is using" in refused.stderr) == (1, True)
    await store.close()
    assert command(database, tmp_path, "restore", "--replace", input=made.stdout).returncode == 0
    store = database.open()
    assert await ids(store) == ["a"]
    await store.close()


async def test_a_backup_is_of_one_moment_and_holds_up_no_writer(database, store):
    def write_both(tx):
        add("late")(tx)
        tx.add(SpendBucket(id="late", contract="c", minute=0.0))

    class Slow(io.BytesIO):
        def write(self, line):
            if line.startswith(b'{"table":"pods"'):  # after the payloads, and before the tallies
                bridge.wait(run(store, write_both))
            return super().write(line)

    await backup.back_up(database.settings, file := Slow())
    assert (b'"late"' in file.getvalue(), await ids(store)) == (False, ["late"])


async def test_a_backup_for_a_move_waits_for_the_operator(database, store):
    await run(store, add("a"))
    with pytest.raises(StoreBusy):
        await backup.back_up(database.settings, file := io.BytesIO(), alone=True)
    assert file.getvalue() == b""


async def test_a_store_that_is_not_empty_is_overwritten_only_when_told(database, saved):
    await fill(database, "mine")
    before = database.image()
    with pytest.raises(StoreError, match="pass --replace"):
        await restore(database, saved)
    assert database.image() == before
    await restore(database, saved, replace=True)
    assert database.sql("SELECT id FROM payloads ORDER BY id").split() == [*"abc"]


async def test_an_empty_store_needs_no_telling(database, saved):
    await database.open().close()
    assert (await restore(database, saved)).rows["payloads"] == 3


DAMAGE = {
    "empty": lambda data: b"",
    "cut within a line": lambda data: data[: len(data) // 2],
    "cut between lines": lambda data: data[: data.rindex(b'{"sha256"')],
    "a changed letter": lambda data: data.replace(b"plain", b"plaim"),
    "a doubled key": lambda data: data.replace(b'["b",', b'["a",'),
    "a changed type": lambda data: data.replace(b'"plain"', b"7"),
    "a number past 64 bits": lambda data: data.replace(b"9223372036854775807", b"92233720368547758070"),
    "a lone surrogate": lambda data: data.replace(b"plain", b"\\ud800"),
    "not UTF-8": lambda data: data.replace(b"plain", b"\xff"),
    "through a terminal": lambda data: data.replace(b"\n", b"\r\n"),
    "two in one file": lambda data: data + data,
    "compressed": gzip.compress,
    "other JSON": lambda data: b"{}\n",
    "SQL for a table": lambda data: resealed(data.replace(b'"table":"pods"', b'"table":"pods; DROP TABLE store"')),
    "SQL for a column": lambda data: resealed(data.replace(b'"owner"', b'"owner) --"')),
    "a missing table": lambda data: resealed(b"".join(x for x in data.splitlines(True) if b'"waits"' not in x)),
}


async def test_a_damaged_backup_is_refused_with_nothing_changed(database, saved):
    await fill(database, "mine")
    before = database.image()
    for name, damage in DAMAGE.items():
        with pytest.raises(StoreError, match=r"damaged or incomplete|input is empty|compressed"):
            await restore(database, damage(saved), replace=True)
        assert database.image() == before, name


def test_verify_finds_a_cut_at_any_line(saved):
    lines = saved.splitlines(keepends=True)
    assert backup.verify(archive.Reader(io.BytesIO(saved))).rows.total() == 4
    for count in range(1, len(lines)):
        with pytest.raises(StoreError, match=f"breaks off in line {count + 1}"):
            backup.verify(archive.Reader(io.BytesIO(b"".join(lines[:count]))))


async def test_a_backup_from_a_newer_release_is_refused(database, saved):
    version = len(schema.migrations())
    for old, new in ((b'"schema":%d' % version, b'"schema":999'), (b'"procfabBackup":1', b'"procfabBackup":3')):
        with pytest.raises(StoreError, match="install the release that wrote it"):
            await restore(database, resealed(saved.replace(old, new)))
    assert database.image() is None


async def test_a_store_from_a_newer_release_is_neither_backed_up_nor_overwritten(database, saved):
    await fill(database, "mine")
    database.sql("UPDATE store SET version = 999")
    before = database.image()
    for attempt in (lambda: back_up(database), lambda: restore(database, saved, replace=True)):
        with pytest.raises(StoreError, match="schema version 999"):
            await attempt()
    assert database.image() == before


async def test_a_later_release_restores_a_backup_so_that_the_earlier_one_can_open_it(database, saved, monkeypatch):
    known = schema.migrations()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda: [*known, "CREATE TABLE later (id TEXT);"])
        await fill(database, "mine")
        await restore(database, saved, replace=True)
    store = database.open()
    assert (await ids(store), "later" in database.tables()) == ([*"abc"], False)
    await store.close()


async def test_there_is_no_backup_of_nothing(database):
    with pytest.raises(StoreError, match="no store to back up"):
        await back_up(database)
    assert database.image() is None


async def test_no_operator_opens_a_store_while_it_is_being_restored(database, saved):
    class Slow(io.BytesIO):
        def readline(self, limit):
            if (line := super().readline(limit)).startswith(b'{"sha256"'):
                with pytest.raises(StoreBusy):
                    database.open()
            return line

    await backup.restore(database.settings, archive.Reader(Slow(saved)), blobs_of(database), replace=False)


async def test_a_file_that_can_no_longer_be_read_is_replaced_only_when_told(saved, tmp_path_factory):
    database = SqliteDatabase(tmp_path_factory.mktemp("ruined"))
    for suffix in (".db", ".db-wal"):
        database.path.with_suffix(suffix).write_text("noise " * 1000)
    with pytest.raises(StoreError, match="pass --replace"):
        await restore(database, saved)
    await restore(database, saved, replace=True)
    assert database.sql("SELECT count(*) FROM payloads") == "3"


async def test_memory_does_not_grow_with_the_store(make_database, tmp_path):
    source, target = make_database(), make_database()
    store = source.open()
    await asyncio.gather(*(run(store, add(str(n), "x" * 2**19)) for n in range(64)))
    await store.close()
    tracemalloc.start()
    try:
        with (tmp_path / "backup").open("w+b") as file:
            await backup.back_up(source.settings, file)
            file.seek(0)
            await backup.restore(target.settings, archive.Reader(file), blobs_of(target), replace=False)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    assert target.sql("SELECT sum(length(body)) FROM payloads") == str(2**25)

"""URLs as people write them, and what may answer in the primary's place: a pooler or a standby."""

import asyncio
import io
import logging
import os
import socket
from contextlib import closing
from urllib.parse import quote

import pytest
import trustme

from procfab.store import backup, connecting, postgres
from procfab.store.channel import Channel
from procfab.store.connection import StoreBusy, StoreError
from procfab.store.opening import open_store
from procfab.store.postgres import PostgresStore, prepare
from tests.support.databases import PostgresDatabase, back_up, restore
from tests.support.pooler import pooler
from tests.support.postgres import PASSWORD, Postgres
from tests.support.stores import add, ids, run

pytestmark = pytest.mark.slow


@pytest.fixture
def database(tmp_path):
    return PostgresDatabase(tmp_path)


def point(database, *folders):
    database.url_file.write_text(database.server.url(database.schema, ",".join(map(str, folders))))


async def fill(database):
    store = database.open()
    await run(store, add("a"))
    await store.close()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (PASSWORD, f"{PASSWORD}x", "password authentication failed"),
        ("@/postgres", "@/absent", '"absent" does not exist'),
        ("search_path=", "search_path=absent_", "no schema on its search_path"),
        ("search_path=", "search_path=public,", "permission denied for schema public"),
        ("port=5432", "port=5432&sslmode=perhaps", "sslmode"),
        ("port=5432", "port=5432&connect_timeout=5", "connect_timeout"),
        ("port=5432", "port=5432&channel_binding=require", "channel_binding, which the driver lacks"),
        ("port=5432", "port=5432&sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("port=5432", "port=5432,5433", "2 ports for 1 hosts"),
        ("postgresql:", "mysql:", "does not hold a PostgreSQL URL"),
        ("postgresql://procfab:", "password=", "does not hold a PostgreSQL URL"),
        *((PASSWORD, f"{PASSWORD}{sign}{PASSWORD}", "percent-encoded") for sign in "@/?#["),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(database, caplog, old, new, words):
    caplog.set_level(logging.DEBUG)
    database.url_file.write_text(database.url_file.read_text().replace(old, new))
    with pytest.raises(StoreError, match=words) as raised:
        await open_store(database.settings)
    assert not isinstance(raised.value, StoreBusy)
    assert PASSWORD not in f"{raised.value} {raised.value.__cause__} {caplog.text}"


async def test_tls_is_verified_against_the_ca_that_the_url_names(tmp_path, monkeypatch):
    authority, url_file = trustme.CA(), tmp_path / "url"
    with closing(Postgres()) as server:
        name = server.new_schema()
        server.crash()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := server.folder / "tls.pem")
        pem.chmod(0o600)
        os.chown(pem, server.folder.stat().st_uid, -1)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            server.port = probe.getsockname()[1]
        server.start("listen_addresses=127.0.0.1", "ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}")
        url_file.write_text(
            f"postgresql://procfab:{PASSWORD}@127.0.0.1:{server.port}/postgres"
            f"?search_path={name}&sslmode=verify-full&sslrootcert={tmp_path / 'ca.crt'}\n"
        )
        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
        with pytest.raises(StoreError, match="certificate verify failed"):
            await prepare(url_file)
        authority.cert_pem.write_to_path(tmp_path / "ca.crt")
        assert (identity := await prepare(url_file)) == server.sql(f"SELECT id FROM {name}.store")
        url_file.write_text(url_file.read_text().partition("&")[0] + "&sslrootcert=system&channel_binding=prefer")
        with pytest.raises(StoreError, match="certificate verify failed"):
            await prepare(url_file)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        assert await prepare(url_file) == identity


async def test_a_database_that_is_not_in_utf8_is_refused(database):
    database.server.sql("CREATE DATABASE latin OWNER procfab ENCODING 'LATIN1' LOCALE_PROVIDER libc TEMPLATE template0")
    database.url_file.write_text(database.server.url("public").replace("@/postgres", "@/latin"))
    with pytest.raises(StoreError, match="create it with ENCODING 'UTF8'"):
        await prepare(database.url_file)


async def test_through_a_pooler_in_session_mode_the_schema_is_found_and_notifications_arrive(database):
    with pooler(database.server, "session") as folder:
        point(database, folder)
        store, listening, heard = database.open(), asyncio.Event(), asyncio.Queue()
        channel = Channel(database.url_file, store.identity)
        listener = asyncio.create_task(channel.listen(heard.put_nowait, listening.set))
        await listening.wait()
        await run(store, lambda tx: (add("a")(tx), channel.send(tx, ["news"])))
        assert await heard.get() == "news"
        listener.cancel()
        await asyncio.wait([listener])
        await store.close()
        await restore(database, await back_up(database), replace=True)
    assert database.sql("SELECT id FROM payloads") == "a"


@pytest.mark.parametrize(
    "settings",
    [["transaction"], ["statement"], ["transaction", "server_round_robin = 1", "min_pool_size = 5"]],
    ids=" ".join,
)
async def test_a_pooler_that_shares_sessions_is_named_and_is_left_with_no_lock(database, settings):
    await fill(database)
    saved, before = await back_up(database), database.image()
    with pooler(database.server, *settings) as folder:
        point(database, folder)
        for attempt in (lambda: open_store(database.settings), lambda: restore(database, saved, replace=True)):
            with pytest.raises(StoreError, match="pooler in transaction or statement mode"):
                await attempt()
        assert database.image() == before
        point(database, database.server.folder)
        await restore(database, saved, replace=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("port=5432", "port=5432&work_mem=8MB", "unsupported startup parameter: work_mem"),
        (PASSWORD, "wrong", "authentication failed"),
        ("@/postgres", "@/absent", "no such database"),
    ],
)
async def test_what_a_pooler_refuses_is_not_waited_for(database, old, new, words):
    with pooler(database.server, "session") as folder:
        database.url_file.write_text(database.server.url(database.schema, folder).replace(old, new))
        with pytest.raises(StoreError, match=words) as raised:
            await prepare(database.url_file)
    assert not isinstance(raised.value, StoreBusy)


async def test_a_standby_that_lags_is_waited_out_and_not_taken_for_lost_commits(database, monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE", 0)
    stops = []
    store = PostgresStore(database.url_file, await prepare(database.url_file), lambda: stops.append(True))
    await run(store, add("a"))
    with closing(Postgres(copy_of=database.server)) as standby:
        await run(store, add("b"))
        store._close_idle(keep=0)
        point(database, standby.folder)
        with pytest.raises(StoreError, match="is a standby"):
            await run(store, add("c"))
        with pytest.raises(StoreBusy, match="is a standby"):
            await prepare(database.url_file)
        assert b'\n["a"' in await back_up(database)
        point(database, standby.folder, standby.folder)
        with pytest.raises(StoreBusy, match="is a standby"):
            await prepare(database.url_file)
        point(database, standby.folder, database.server.folder)
        assert (await prepare(database.url_file), await ids(store), stops) == (store.identity, ["a", "b"], [])
        assert b'\n["b"' in await back_up(database)
    await store.close()


async def test_a_standby_behind_a_pooler_is_used_once_it_is_promoted(database):
    identity = await prepare(database.url_file)
    with closing(Postgres(copy_of=database.server)) as standby, pooler(standby, "session") as folder:
        point(database, folder)
        with pytest.raises(StoreBusy, match="is a standby"):
            await prepare(database.url_file)
        standby.sql("SELECT pg_promote()")
        assert await prepare(database.url_file) == identity


@pytest.mark.parametrize(
    "form",
    [
        "127.0.0.1:{silent},{folder}:5432/postgres?",
        "127.0.0.1,{folder}/postgres?port={silent},5432&",
        "/postgres?host=127.0.0.1,{folder}&port={silent},5432&",
    ],
)
async def test_a_silent_host_does_not_hide_the_next(database, monkeypatch, form):
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = form.format(silent=silent.getsockname()[1], folder=quote(str(database.server.folder), safe=""))
        database.url_file.write_text(f"postgresql://procfab:{PASSWORD}@{hosts}search_path={database.schema}")
        async with asyncio.timeout(60):  # on a busy machine, the second host may be too slow at first
            store = await open_store(database.settings)
        await store.close()
    assert store.identity == database.sql("SELECT id FROM store")


async def test_a_primary_that_is_set_to_be_read_only_can_be_backed_up(database):
    await fill(database)
    database.url_file.write_text(database.url_file.read_text() + "&default_transaction_read_only=on")
    await backup.back_up(database.settings, file := io.BytesIO(), alone=True)
    assert b'\n["a"' in file.getvalue()

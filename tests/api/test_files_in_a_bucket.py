"""Files in a real S3 server."""

import asyncio
import os
import re
import secrets
import socket

import pytest

from e2e.harness.bucket import BUCKET, KEYS, NO_METADATA
from procfab.blobs.places import Blobs
from procfab.kernel.commands.files import NewFile, begin
from procfab.model.records import File
from procfab.model.settings import FileSettings
from procfab.store.archive import BadBackup
from tests.support.backups import add_files, id_of
from tests.support.databases import SqliteDatabase, back_up, restore
from tests.support.files import left_after_sweeping, serving_files
from tests.support.seaweedfs import seaweedfs
from tests.support.world import NAMESPACE, World

pytestmark = pytest.mark.slow

BASE = f"/v1/namespaces/{NAMESPACE}"
PART = 6 * 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (KEYS | NO_METADATA | {"AWS_CONFIG_FILE": os.devnull}).items():
            patch.setenv(name, value)
        with seaweedfs(tmp_path_factory.mktemp("s3")) as client:
            yield client


@pytest.fixture
def s3(server):
    return {"bucket": BUCKET, "prefix": f"{secrets.token_hex(4)}/é +/", "endpoint": server.meta.endpoint_url}


@pytest.fixture
def objects(server, s3):
    def sizes():
        return sorted(
            each["Size"] for each in server.list_objects_v2(Bucket=BUCKET, Prefix=s3["prefix"]).get("Contents", ())
        )

    return sizes


@pytest.fixture
def unfinished(server):
    def parts():
        """How many each unfinished upload has."""
        uploads = server.list_multipart_uploads(Bucket=BUCKET).get("Uploads", ())
        lists = [server.list_parts(Bucket=BUCKET, Key=each["Key"], UploadId=each["UploadId"]) for each in uploads]
        return [len(each.get("Parts", ())) for each in lists]

    return parts


@pytest.fixture
async def world(tmp_path, s3):
    world = World.at(tmp_path / "store.db", files={"path": tmp_path, "s3": s3})
    async with serving_files(world, tmp_path):
        yield world
    await world.close()


def reconfigure(world, **files):
    world.kernel.blobs = Blobs(FileSettings(**files), world.kernel.settings.store)


async def reverse(ctx, input):
    return await ctx.put_file((await ctx.get_file(input)).read_bytes()[::-1])


async def reversed_by_a_worker(world, http, call, reference):
    await call("POST", "processes/chat/messages", json=reference)
    await world.catch_up()
    _, answer = await call("GET", "processes/chat/result")
    return await (await http.get(f"{BASE}/processes/chat/files/{answer['$file']}")).read()


@pytest.mark.parametrize("size", [0, 5, PART, PART + 1, 2 * PART + 2**20])
async def test_a_file_goes_there_and_back_and_is_collected(world, http, call, resident, objects, tmp_path, size):
    await resident(reverse)
    _, reference = await call("POST", "files", data=(content := os.urandom(size)))

    assert await reversed_by_a_worker(world, http, call, reference) == content[::-1]
    assert (await left_after_sweeping(world), objects()) == ([], [size, size])
    await world.delete("chat")
    await left_after_sweeping(world)
    assert (objects(), await world.find(File)) == ([], [])


async def test_older_files_are_read_from_their_volume_and_collected_there(
    world, http, call, resident, s3, objects, tmp_path
):
    await resident(reverse)
    reconfigure(world, path=tmp_path)
    _, older = await call("POST", "files", data=b"older")
    reconfigure(world, path=tmp_path, s3=s3)

    assert await reversed_by_a_worker(world, http, call, older) == b"redlo"
    assert (await left_after_sweeping(world), objects()) == ([b"older"], [5])
    await world.delete("chat")
    assert (await left_after_sweeping(world), objects()) == ([], [])


async def test_an_upload_that_breaks_off_leaves_no_object_and_no_parts(world, http, objects, unfinished):
    _, writer = await asyncio.open_connection(http.host, http.port)
    head = f"POST {BASE}/files HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\nContent-Length: {3 * PART}\r\n\r\n"
    writer.write(head.encode() + bytes(PART + 1))
    async with asyncio.timeout(30):
        while unfinished() != [1]:
            await asyncio.sleep(0.02)
        writer.transport.abort()
        while await world.find(File):
            await asyncio.sleep(0.02)
    assert (objects(), unfinished()) == ([], [])


async def test_a_wrong_checksum_leaves_no_object_and_no_parts(call, objects, unfinished):
    status, _ = await call("POST", "files", data=bytes(PART + 1), headers={"Content-Digest": f"sha-256=:{'A' * 43}=:"})
    assert (status, objects(), unfinished()) == (400, [], [])


async def test_the_parts_that_a_dead_replica_left_are_collected(world, unfinished):
    file = await world.kernel.run(begin, NewFile(id_of(b""), NAMESPACE, "cut", 2 * PART), None)
    world.kernel.blobs.create(file.id, file.size).write(bytes(PART))

    for duration, left in (("4m", [1]), ("1m", [])):
        await world.wait(duration)
        await left_after_sweeping(world)
        assert unfinished() == left


@pytest.mark.parametrize("size", [5, PART + 1])
@pytest.mark.parametrize(
    ("bucket", "keys", "words"),
    [
        ("missing", {}, "NoSuchBucket|AccessDenied"),
        (BUCKET, {"AWS_ACCESS_KEY_ID": "stranger"}, "InvalidAccessKeyId"),
        (BUCKET, {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
    ],
)
async def test_bad_settings_are_named_and_cost_nothing_once_mended(
    world, call, s3, monkeypatch, size, bucket, keys, words
):
    with monkeypatch.context() as patch:
        for name, value in keys.items():
            patch.setenv(name, value)
        reconfigure(world, s3=s3 | {"bucket": bucket})
    status, body = await call("POST", "files", data=bytes(size))

    assert (status, body["reason"]) == (409, "BadBucket")
    assert re.search(rf'"{bucket}".*({words}).*files\.s3', body["message"])
    reconfigure(world, s3=s3)
    await left_after_sweeping(world)
    assert await world.find(File) == []


async def test_a_server_that_is_away_is_worth_another_try(world, call, s3):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        reconfigure(world, s3=s3 | {"endpoint": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
        status, body = await call("POST", "files", data=b"data")
    assert status == 503 and "Could not connect" in body["message"]


async def test_a_missing_object_is_told_from_a_missing_bucket(world, server, s3, call, resident):
    await resident(reverse)
    _, reference = await call("POST", "files", data=b"data")
    await call("POST", "processes/chat/messages", json=reference)
    server.delete_object(Bucket=BUCKET, Key=s3["prefix"] + reference["$file"])
    path = f"processes/chat/files/{reference['$file']}"

    assert (await call("GET", path))[1]["reason"] == "Damaged"
    reconfigure(world, s3=s3 | {"bucket": "missing"})
    assert (await call("GET", path))[1]["reason"] == "BadBucket"


async def test_a_restore_fills_a_bucket_or_leaves_it_empty_and_a_backup_reads_it(
    tmp_path_factory, s3, objects, unfinished
):
    source, moved, back = (SqliteDatabase(tmp_path_factory.mktemp("store")) for _ in range(3))
    await add_files(source, *(contents := [b"", b"small", os.urandom(2 * PART)]))
    data = await back_up(source)

    with pytest.raises(BadBackup):
        await restore(moved, data[: -(2**20)], s3=s3)
    assert (objects(), unfinished()) == ([], [])
    await restore(moved, data, s3=s3)
    await restore(back, await back_up(moved, s3=s3))
    assert [(back.path.parent / "files" / id_of(each)).read_bytes() for each in contents] == contents

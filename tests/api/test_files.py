"""Files over HTTP."""

import asyncio
import base64
import hashlib
import os

import pytest

from procfab.kernel.commands.files import NewFile, begin
from procfab.model.records import File
from procfab_worker import Denied
from tests.support.files import left_after_sweeping, serving_files
from tests.support.world import NAMESPACE, World

BASE = f"/v1/namespaces/{NAMESPACE}"
LIMIT = 3 * 2**20


@pytest.fixture
async def world(tmp_path):
    world = World.at(tmp_path / "store.db", limits={"fileSize": "3Mi"})
    async with serving_files(world, tmp_path):
        yield world
    await world.close()


def by(user, **more):
    return {"headers": {"Authorization": f"Bearer {user}"} | more}


def digest(data):
    return f"sha-256=:{base64.b64encode(hashlib.sha256(data).digest()).decode()}:"


async def measure(ctx, input):
    try:
        return (await ctx.get_file(input)).stat().st_size
    except Denied:
        return "denied"


async def test_an_upload_reaches_a_run_and_comes_back_only_as_an_attachment(world, http, call, resident):
    await resident(measure)
    content, name = b"<script>" + os.urandom(LIMIT - 8), 'é "; x.html'
    status, reference = await call("POST", "files", params={"name": name}, data=content)
    assert (status, reference["name"], reference["sha256"]) == (201, name, hashlib.sha256(content).hexdigest())
    path = f"files/{reference['$file']}"

    assert (await call("POST", "contracts/chat/runs?name=run&wait=30", json=reference))[1]["request"]["result"] == LIMIT
    response = await http.get(f"{BASE}/processes/run/{path}")
    assert await response.read() == content
    assert response.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9%20%22%3B%20x.html"
    assert (response.content_type, response.headers["X-Content-Type-Options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert response.headers["Content-Security-Policy"].startswith("sandbox;")
    assert (await call("GET", f"processes/chat/{path}"))[0] == 404
    assert (await call("GET", f"processes/run/{path}", **by("powerless")))[0] == 403


async def test_a_caller_passes_on_only_their_uploads_and_what_they_could_download(world, kubernetes, call, resident):
    async def seen_by(user, reference):
        _, run = await call("POST", "contracts/chat/runs?wait=30", json=reference, **by(user))
        return run["request"]["result"]

    await resident(measure)
    assert (await call("POST", "files", data=b"x", **by("powerless")))[0] == 403
    _, reference = await call("POST", "files", data=b"abc")
    assert await seen_by("bob", reference) == "denied"
    await call("POST", "processes/chat/messages", json=reference)
    await world.catch_up()
    assert await call("GET", "processes/chat/result") == (200, 3)
    assert await seen_by("bob", reference) == 3

    for user in ("runner", "reader"):
        kubernetes.auth.add_token(user, {"username": user}, ["procfab"])
        kubernetes.grant(user, NAMESPACE, ["create"])
    kubernetes.grant("reader", NAMESPACE, ["get"], resourceNames=["chat"])
    assert [await seen_by(user, reference) for user in ("runner", "reader")] == ["denied", 3]


async def test_a_failed_run_is_retried_with_its_files(world, call, resident):
    async def fails_once(ctx, input):
        assert ctx.name != "run"
        return await measure(ctx, input)

    await resident(fails_once)
    _, reference = await call("POST", "files", data=b"abc")
    await call("POST", "contracts/chat/runs?name=run&wait=30", json=reference)
    assert (await call("POST", "processes/run/retry?wait=30", **by("bob")))[1]["request"]["result"] == 3


async def test_an_unused_upload_goes_after_an_hour_and_a_dead_replicas_sooner(world, call):
    await call("POST", "files", data=b"unused")
    cut_off = await world.kernel.run(begin, NewFile(f"file-{'0' * 32}", NAMESPACE, "cut", 9), None)
    (upload := world.kernel.blobs.create(cut_off.id, 9)).write(b"half")
    upload.close()

    for duration, left in (("4m", [b"half", b"unused"]), ("55m", [b"unused"]), ("1m", [])):
        await world.wait(duration)
        assert await left_after_sweeping(world) == left


async def test_a_repeat_with_a_key_gets_the_same_file_and_another_hour(world, call):
    def upload(data, user="ann"):
        return call("POST", "files", data=data, **by(user, **{"Idempotency-Key": "k", "Content-Digest": digest(data)}))

    first = await upload(b"one")
    await world.wait("59m")
    assert await upload(b"one") == first != await upload(b"one", "bob")
    assert (await upload(b"two"))[1]["reason"] == "KeyReused"
    await world.wait("59m")
    assert await left_after_sweeping(world) == [b"one", b"one"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"params": {"name": "../x"}}, 400, "cannot be a file's name"),
        ({"params": {"name": "a\r\nb"}}, 400, "cannot be a file's name"),
        ({"headers": {"Content-Digest": digest(b"other")}}, 400, "not its Content-Digest"),
        ({"headers": {"Content-Digest": "md5=:AAAA:"}}, 400, "RFC 9530"),
        ({"chunked": True}, 400, "Content-Length"),
        ({"compress": "gzip"}, 400, "Content-Encoding"),
    ],
)
async def test_a_bad_upload_is_refused_and_leaves_nothing(world, call, tmp_path, options, status, words):
    found, body = await call("POST", "files", data=b"data", **options)
    assert found == status and words in body["message"]
    assert await world.find(File) == [] == list(tmp_path.glob("files/*"))


async def begun(http, size):
    reader, writer = await asyncio.open_connection(http.host, http.port)
    head = f"POST {BASE}/files HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\nContent-Length: {size}\r\n\r\n"
    writer.write(head.encode())
    return reader, writer


async def test_one_past_the_limit_is_refused_before_its_first_byte(http):
    reader, writer = await begun(http, LIMIT + 1)
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_an_upload_that_breaks_off_leaves_nothing(world, http, tmp_path):
    _, writer = await begun(http, LIMIT)
    writer.write(bytes(LIMIT - 1))
    async with asyncio.timeout(30):
        while not any(path.stat().st_size for path in tmp_path.glob("files/*")):
            await asyncio.sleep(0.01)
        writer.transport.abort()
        while await world.find(File):
            await asyncio.sleep(0.01)
    assert list(tmp_path.glob("files/*")) == []


@pytest.mark.parametrize("step", ["row", "blob"])
async def test_a_caller_who_hangs_up_as_an_upload_begins_leaves_nothing(world, http, tmp_path, monkeypatch, step):
    loop, run, create = asyncio.get_running_loop(), world.kernel.run, world.kernel.blobs.create
    reached, hung_up = asyncio.Event(), asyncio.Event()

    async def stand_still():
        reached.set()
        await hung_up.wait()

    async def slow_run(operation, *arguments):
        result = await run(operation, *arguments)
        if operation is begin:
            await stand_still()
        return result

    def slow_create(*arguments):
        asyncio.run_coroutine_threadsafe(stand_still(), loop).result(10)
        return create(*arguments)

    monkeypatch.setattr(
        *(world.kernel, "run", slow_run) if step == "row" else (world.kernel.blobs, "create", slow_create)
    )
    _, writer = await begun(http, LIMIT)
    async with asyncio.timeout(10):
        await reached.wait()
        writer.transport.abort()
        while any(connection.transport for connection in http.server.runner.server.connections):
            await asyncio.sleep(0.01)
        hung_up.set()
        while await world.find(File):
            await asyncio.sleep(0.01)
    assert list(tmp_path.glob("files/*")) == []


@pytest.mark.parametrize("size", [10, LIMIT])
async def test_damaged_bytes_never_pass_for_the_file(http, call, resident, tmp_path, size):
    await resident(measure)
    _, reference = await call("POST", "files", data=bytes(size))
    await call("POST", "processes/chat/messages", json=reference)
    (tmp_path / "files" / reference["$file"]).write_bytes(b"x" * size)
    response = await http.get(f"{BASE}/processes/chat/files/{reference['$file']}")

    if size == LIMIT:
        with pytest.raises(Exception, match="not completed"):
            await response.read()
    else:
        assert (response.status, (await response.json())["reason"]) == (409, "Damaged")

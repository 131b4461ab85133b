"""The entry point as a process of its own, against a kernel on the loopback interface."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys

import pytest

from procfab_worker.protocol import Fenced, TurnOver
from tests.worker.loopback import Server
from tests.worker.peer import Peer

SLEEPER = """
async def on_input(ctx, input):
    try:
        print("before", end="")
        await ctx.sleep("7d")
    finally:
        print("unwound")
"""


@pytest.fixture
async def start(tmp_path):
    async def start(peer, **env):
        async def answer(request):
            try:
                return 200, await peer.call(request.target.rpartition("/")[2], request.body)
            except (Fenced, TurnOver) as error:
                if stay := getattr(error, "stay", 0):
                    return f"HTTP/1.1 410 -\r\nProcfab-Stay: {stay}\r\nContent-Length: 0\r\n\r\n".encode()
                return 410 if isinstance(error, Fenced) else 409, {"message": str(error)}

        server = await stack.enter_async_context(Server(answer))
        (tmp_path / "token").write_text("token")
        env = os.environ | {"PROCFAB_URL": server.url, "PROCFAB_TOKEN_FILE": str(tmp_path / "token"), **env}
        command = [sys.executable, "-P", "-m", "procfab_worker"]
        pod = await asyncio.create_subprocess_exec(
            *command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        stack.push_async_callback(stop, pod)
        return pod

    async def stop(pod):
        if pod.returncode is None:
            pod.kill()
        await pod.wait()

    async with contextlib.AsyncExitStack() as stack:
        yield start


async def ending(pod):
    log, _ = await pod.communicate()
    return pod.returncode, log.decode()


async def test_a_handler_in_the_working_directory_answers(start, tmp_path):
    (tmp_path / "app.py").write_text("def on_input(ctx, input): return input + 1")
    peer = Peer(hello={"handler": "app"}, event=1)
    assert await ending(await start(peer)) == (0, "")
    assert peer.ending["answer"] == 2


async def test_sigterm_exits_without_unwinding(start):
    peer = Peer(hello={"script": SLEEPER})
    pod = await start(peer)
    await peer.until(lambda: peer.bodies("wait"))
    pod.terminate()
    assert await ending(pod) == (143, "before")


@pytest.mark.parametrize("call", ["wait", "heartbeat"])
@pytest.mark.parametrize("error", [Fenced("parked"), TurnOver("cancelled")])
async def test_a_fenced_pod_exits_without_unwinding(start, call, error):
    peer = Peer(hello={"script": SLEEPER, "heartbeatSeconds": 0.01})
    pod = await start(peer)
    await peer.until(lambda: peer.bodies("wait") and {"turn": 7} in peer.bodies("heartbeat"))
    peer.refusals[call] = error
    peer.announce()
    assert await ending(pod) == (0, "before")


async def test_a_pod_that_is_asked_to_stay_does_so_until_it_is_asked_no_more(start):
    peer = Peer(hello={"script": SLEEPER, "heartbeatSeconds": 0.01})
    peer.refusals["next"] = peer.refusals["heartbeat"] = Fenced("done", stay=99)
    pod = await start(peer)
    await peer.until(lambda: peer.bodies("next"))
    beats = len(peer.bodies("heartbeat"))
    await peer.until(lambda: len(peer.bodies("heartbeat")) > beats + 2)
    assert pod.returncode is None

    peer.refusals["heartbeat"] = Fenced("done")
    assert await ending(pod) == (0, "")


async def test_heartbeats_and_progress_go_on_while_the_handler_blocks(start, tmp_path):
    script = """
import os, time

def on_input(ctx, input):
    ctx.progress("blocking")
    while not os.path.exists("release"):
        time.sleep(0.01)
    for n in range(1000):
        ctx.progress(f"item {n}")
"""
    peer = Peer(hello={"script": script, "heartbeatSeconds": 0.01})
    pod = await start(peer)
    await peer.until(lambda: {"turn": 7, "progress": "blocking"} in peer.bodies("heartbeat"))
    await peer.until(lambda: peer.bodies("heartbeat")[-2:] == [{"turn": 7}] * 2)
    (tmp_path / "release").touch()
    assert await ending(pod) == (0, "")
    reports = [body.get("progress", name) for name, body in peer.calls if "progress" in body or name == "commit"]
    assert reports[-2:] == ["item 999", "commit"]


async def test_the_log_and_its_tail_are_masked(start):
    script = """
import logging, os, sys

token = os.environ["PAGER_TOKEN"]
print("loading", token)

def on_input(ctx, input):
    logging.warning("using %s", token)
    sys.stdout.buffer.write(token.encode() + b"\\n")
    raise PermissionError(token)
"""
    peer = Peer(hello={"script": script, "secrets": {"env": ["PAGER_TOKEN"], "files": []}})
    _, log = await ending(await start(peer, PAGER_TOKEN="hunter2"))
    assert log.startswith("loading ***\nWARNING:root:using ***\n***\nTraceback")
    assert log.endswith("PermissionError: ***\n")
    assert peer.ending == {"turn": 7, "reason": "WorkerError", "message": "PermissionError: ***", "logTail": log}


async def test_missing_settings_are_named(start):
    status, log = await ending(await start(Peer(), PROCFAB_URL=""))
    assert status == 1
    assert "needs PROCFAB_URL and PROCFAB_TOKEN_FILE" in log


@pytest.mark.parametrize(
    ("imports", "absent"),
    [
        ("procfab_worker.__main__", {"asyncio", "h11"}),
        ("procfab_worker.runtime, procfab_worker.pod, procfab_worker.protocol.link", {"http", "email", "random"}),
    ],
)
def test_start_up_imports_nothing_heavy(imports, absent):
    code = f"import sys; before = set(sys.modules); import {imports}; print(*set(sys.modules) - before)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert not {*absent, "procfab_worker.testing"} & set(modules)


async def test_a_handler_that_blocks_its_loop_reaches_the_gateway_through_the_proxy(start):
    script = """
import http.client, json, os
def on_input(ctx, input):
    connection = http.client.HTTPConnection(os.environ["PROCFAB_PROXY"])
    connection.request("POST", "/hello", "{}")
    return json.load(connection.getresponse())["task"]
"""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    peer = Peer(hello={"script": script})
    assert await ending(await start(peer, PROCFAB_PROXY=address)) == (0, "")
    assert peer.ending["answer"] == "Count."

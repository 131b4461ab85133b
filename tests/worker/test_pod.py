"""The entry point as a process of its own, against a kernel on the loopback interface."""

import asyncio
import compileall
import contextlib
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from procfab_worker.protocol import Fenced, TurnOver
from procfab_worker.runners.python import PythonRunner
from tests.worker.loopback import Server, reserved_port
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
    async def start(peer, stderr=subprocess.STDOUT, **env):
        async def answer(request):
            try:
                return 200, await peer.call(request.target.rpartition("/")[2].removesuffix("?next"), request.body)
            except (Fenced, TurnOver) as error:
                if stay := getattr(error, "stay", 0):
                    return f"HTTP/1.1 410 -\r\nProcfab-Stay: {stay}\r\nContent-Length: 0\r\n\r\n".encode()
                return 410 if isinstance(error, Fenced) else 409, {"message": str(error)}

        server = await stack.enter_async_context(Server(answer))
        (tmp_path / "token").write_text("token")
        env = os.environ | {"PROCFAB_URL": server.url, "PROCFAB_TOKEN_FILE": str(tmp_path / "token"), **env}
        command = [sys.executable, "-P", "-m", "procfab_worker"]
        pod = await asyncio.create_subprocess_exec(
            *command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, stderr=stderr, process_group=0
        )
        stack.push_async_callback(stop, pod)
        return pod

    async def stop(pod):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pod.pid, signal.SIGKILL)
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


async def test_heartbeats_go_on_while_the_handler_computes_with_the_interpreters_lock(start):
    script = "import re\ndef on_input(ctx, input):\n    print('busy', flush=True)\n    re.match('(a*)*b', 'a' * 99)"
    peer = Peer(hello={"script": script, "heartbeatSeconds": 0.05})
    pod = await start(peer)
    await pod.stdout.readline()
    beats = len(peer.bodies("heartbeat"))
    await peer.until(lambda: len(peer.bodies("heartbeat")) > beats + 4)
    assert peer.bodies("heartbeat")[-2:] == [{}, {}]


@pytest.mark.parametrize(
    ("then", "code", "said"),
    [
        ("return 'the fork'", 0, ""),
        ("await ctx.sleep(0)", 0, ""),
        ("raise SystemExit", 0, ""),
        ("raise SystemExit(3)", 3, ""),
        ("raise SystemExit('no luck')", 1, "no luck"),
        ("raise ValueError('bad')", 1, "ValueError: bad"),
    ],
)
async def test_a_bare_fork_that_comes_back_to_the_runtime_exits(start, then, code, said):
    script = f"""
import os

async def on_input(ctx, input):
    if not (fork := os.fork()):
        {then}
    return os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
"""
    peer = Peer(hello={"script": script})
    exit_code, log = await ending(await start(peer, PYTHONWARNINGS="ignore"))
    assert (exit_code, log.strip().rpartition("\n")[2]) == (0, said)
    assert (peer.ending["answer"], len(peer.bodies("commit")), peer.bodies("fail")) == (code, 1, [])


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


async def test_what_subprocesses_and_c_code_write_is_in_the_log_and_its_tail_masked_and_on_its_own_stream(start):
    script = """
import ctypes, os, subprocess, sys

def on_input(ctx, input):
    print("one")
    subprocess.run("echo two >&2; echo three; printf hun; sleep 0.05; echo ter2; echo four >/dev/stderr", shell=True)
    ctypes.PyDLL(None).write(2, b"five hunter2\\n", 13)
    sys.stdout.write("hun"), sys.stderr.write("six\\n"), sys.stdout.write("ter2\\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    raise KeyError("seven")
"""
    peer = Peer(hello={"script": script, "secrets": {"env": ["PAGER_TOKEN"], "files": []}})
    pod = await start(peer, stderr=subprocess.PIPE, PAGER_TOKEN="hunter2")
    out, errors = (each.decode() for each in await pod.communicate())
    assert out == "one\nthree\n***\n***\n"
    assert errors.startswith("two\nfour\nfive ***\nsix\nTraceback")
    assert sorted(peer.ending["logTail"].splitlines()) == sorted((out + errors).splitlines())
    assert peer.ending["logTail"].endswith("KeyError: 'seven'\n")


async def test_what_a_handler_and_its_fork_print_to_the_two_streams_stays_in_order(start):
    script = """
import os, sys

def count(numbers):
    for n in numbers:
        print(n, file=sys.stderr if n % 2 else sys.stdout)

def on_input(ctx, input):
    count(range(200))
    if not os.fork():
        count(range(200, 400))
        os._exit(0)
    os.wait()
    count([400])
    raise KeyError
"""
    peer = Peer(hello={"script": script})
    await ending(await start(peer, PYTHONWARNINGS="ignore"))
    assert peer.ending["logTail"].split()[:402] == [*map(str, range(401)), "Traceback"]


async def test_no_amount_of_output_stops_a_handler_that_blocks_its_loop_or_holds_the_interpreters_lock(start):
    script = """
import ctypes, os, subprocess

def on_input(ctx, input):
    subprocess.run("yes a | head -c 1000000; yes b | head -c 1000000 >&2", shell=True)
    ctypes.PyDLL(None).write(1, b"c" * 10**6, 10**6)
    os.set_blocking(1, False)
    print("d" * 10**6, end="")
    return "done"
"""
    peer = Peer(hello={"script": script})
    code, log = await ending(await start(peer))
    assert (code, peer.ending["answer"]) == (0, "done")
    assert Counter(log) == {"a": 500_000, "b": 500_000, "\n": 10**6, "c": 10**6, "d": 10**6}


@pytest.mark.parametrize(("end", "code"), [("os._exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)])
async def test_a_crash_keeps_its_exit_code_and_its_last_words_and_waits_for_no_subprocess(start, end, code):
    script = f"""
import os, subprocess

def on_input(ctx, input):
    subprocess.Popen(["sleep", "1000"])
    os.write(2, b"hunter2 was enough")
    {end}
"""
    peer = Peer(hello={"script": script, "secrets": {"env": ["PAGER_TOKEN"], "files": []}})
    assert await ending(await start(peer, PAGER_TOKEN="hunter2")) == (code, "*** was enough")


async def test_a_signal_reaches_the_scripts_handler_and_one_with_no_handler_ends_nothing(start):
    script = "import os, signal\nsignal.signal(signal.SIGUSR1, lambda *_: os._exit(5))" + SLEEPER
    peer = Peer(hello={"script": script, "heartbeatSeconds": 0.01})
    pod = await start(peer)
    await peer.until(lambda: peer.bodies("wait"))
    pod.send_signal(signal.SIGHUP)
    beats = len(peer.bodies("heartbeat"))
    await peer.until(lambda: len(peer.bodies("heartbeat")) > beats + 1)
    pod.send_signal(signal.SIGUSR1)
    assert await ending(pod) == (5, "before")


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
async def test_a_process_pool_takes_the_scripts_functions_classes_and_exceptions(start, method):
    script = """
import asyncio, dataclasses, multiprocessing
from concurrent.futures import ProcessPoolExecutor

@dataclasses.dataclass
class Tile:
    side: int
    unit: str = "µm"

class TooSmall(Exception):
    pass

def doubled(tile):
    if not tile.side:
        raise TooSmall
    print("doubling")
    return Tile(tile.side * 2)

async def on_input(ctx, input):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(input)) as pool:
        tile = await asyncio.get_running_loop().run_in_executor(pool, doubled, Tile(4))
        return [tile == Tile(8), type(pool.submit(doubled, Tile(0)).exception()) is TooSmall]
"""
    peer = Peer(hello={"script": script}, event=method)
    code, log = await ending(await start(peer, PYTHONWARNINGS="ignore"))
    assert (code, log, peer.ending["answer"]) == (0, "doubling\n", [True, True])


def test_a_closed_script_leaves_nothing_behind():
    before = list(sys.path)
    runner = PythonRunner.from_script("def on_input(ctx, input): pass")
    (folder,) = set(sys.path) - set(before)
    assert compileall.compile_dir(folder, quiet=1)  # as a pool's process does
    runner.close()
    assert (sys.path, Path(folder).exists()) == (before, False)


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
    peer = Peer(hello={"script": script})
    with reserved_port() as port:
        assert await ending(await start(peer, PROCFAB_PROXY=f"127.0.0.1:{port}")) == (0, "")
    assert peer.ending["answer"] == "Count."

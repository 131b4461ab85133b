"""A `command` worker's three containers as three processes, with the real launcher and pipes."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from procfab_worker.protocol import Fenced
from tests.worker.loopback import Server
from tests.worker.peer import Peer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the launcher is Linux's bash, as in a pod")

WORKER = [sys.executable, "-P", "-m", "procfab_worker"]
LIMIT = 2**20


@pytest.fixture(autouse=True)
def _interruptible():
    """A container starts with no signal ignored. Tests run as a background job would hand on an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
async def start(tmp_path):
    shared, bin = tmp_path / "shared", tmp_path / "shared/bin"
    (token := tmp_path / "token").write_text('"the-token"')

    async def spawn(*command, **env):
        log = stack.enter_context((tmp_path / "log").open("ab"))
        process = await asyncio.create_subprocess_exec(
            *command, env=os.environ | env, cwd=tmp_path, stdout=log, stderr=subprocess.STDOUT, process_group=0
        )
        stack.push_async_callback(process.wait)
        stack.callback(end_group, process.pid)
        return process

    def end_group(id):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(id, signal.SIGKILL)

    async def start(*command, turn_is_due=None, env=(), **turn):
        hello = {"limits": {"valueBytes": LIMIT, "depth": 64}, "secrets": {"env": ["KEY"], "files": []}}
        peer, env = Peer(hello=hello, **turn), {"KEY": "hunter2", **dict(env)}

        async def answer(request):
            name = request.target.rpartition("/")[2].removesuffix("?next")
            if name == "next" and turn_is_due:
                await turn_is_due(peer)
            try:
                return 200, await peer.call(name, request.body)
            except Fenced:
                return 410, {}

        server = await stack.enter_async_context(Server(answer))
        assert await (await spawn(*WORKER, "prepare", shared)).wait() == 0
        own = {"PROCFAB_URL": server.url, "PROCFAB_TOKEN_FILE": str(token), "PROCFAB_SHARED": str(shared)}
        runtime = await spawn(*WORKER, **own, **env)
        files = {"PROCFAB_INPUT": str(shared / "input.json"), "PROCFAB_RESULT": str(shared / "result.json")}
        bash = [bin / "loader", "--library-path", bin, bin / "bash", "-p"]
        launcher = await spawn(*bash, bin / "launch.bash", shared, *command, **files, **env)
        return SimpleNamespace(peer=peer, runtime=runtime, launcher=launcher)

    async with contextlib.AsyncExitStack() as stack:
        yield start


async def ending(pod):
    assert (await pod.runtime.wait(), await pod.launcher.wait()) == (0, 0)
    return pod.peer.ending


async def test_it_reads_its_input_file_and_answers_in_its_result_file(start):
    pod = await start("sh", "-c", 'echo chatter; cp "$PROCFAB_INPUT" "$PROCFAB_RESULT"', event=["é"], feedback="Again.")
    told = {"task": "Count.", "rules": ["Be brief."], "documents": {"tone": "Dry."}, "input": ["é"], "attempt": 1}
    assert (await ending(pod))["answer"] == told | {"feedback": "Again."}


async def test_without_a_result_file_its_answer_is_all_of_standard_output_and_none_of_standard_error(start, tmp_path):
    pod = await start("sh", "-c", "echo noise >/dev/stderr; yes é | head -c 600000; sleep 100 &")
    assert (await ending(pod))["answer"] == "é\n" * 200_000
    assert "".join(body["text"] for body in pod.peer.bodies("emit")) == "é\n" * 200_000
    assert "noise" in (tmp_path / "log").read_text()


async def test_arguments_variables_and_signals_reach_it_as_they_are(start):
    show = (
        "import json,os,signal,sys; print(json.dumps([sys.argv[1:], os.environ['a.b'], callable(signal.getsignal(2))]))"
    )
    arguments = ["a b", "$HOME; `id`", "", "*"]
    pod = await start(sys.executable, "-c", show, *arguments, env={"a.b": "dotted", "BASH_ENV": "$(exit 3)/x"})
    assert json.loads((await ending(pod))["answer"]) == [arguments, "dotted", True]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exec nonesuch", "code 127, which means that it was not found"),
        ("echo '{' >$PROCFAB_RESULT", "$PROCFAB_RESULT is not JSON"),
        (f"head -c {LIMIT + 1} /dev/zero >$PROCFAB_RESULT", "$PROCFAB_RESULT is longer than 1,048,576 bytes"),
        (f"yes | head -c {LIMIT + 1}", "its output is longer than 1,048,576 bytes"),
        ("ln -s $PWD/token $PROCFAB_RESULT", "must be a plain file"),
        ("mkfifo $PROCFAB_RESULT", "must be a plain file"),
    ],
)
async def test_what_is_no_answer_fails_clearly(start, script, words):
    failure = await ending(await start("sh", "-c", script))
    assert failure["reason"] == "WorkerError"
    assert words in failure["message"]


async def test_a_non_zero_exit_fails_with_the_masked_tail_of_its_log_whatever_it_wrote(start):
    failure = await ending(await start("sh", "-c", 'echo 1 >$PROCFAB_RESULT; echo "bad key $KEY" >&2; exit 3'))
    assert failure["message"] == "the command exited with code 3; see status.logTail"
    assert failure["logTail"] == "bad key ***\n"


async def test_it_never_runs_in_a_pod_that_gets_no_turn(start, tmp_path):
    async def fence(peer):
        peer.refusals["next"] = Fenced()

    assert await ending(await start("touch", "ran", turn_is_due=fence)) is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGTERM"])
async def test_an_end_that_may_not_be_its_own_doing_is_left_for_the_operator_to_judge(start, tmp_path, stop):
    last = "kill -KILL $$" if stop == "SIGKILL" else "sleep 100 & wait"
    pod = await start("sh", "-c", f"trap 'touch told; exit 1' TERM; echo up; {last}")
    await pod.peer.until(lambda: pod.peer.bodies("emit"))
    if stop == "SIGTERM":
        pod.launcher.terminate()

    assert await pod.launcher.wait() == 128 + getattr(signal, stop)
    assert (pod.peer.ending, pod.runtime.returncode, (tmp_path / "told").exists()) == (None, None, stop == "SIGTERM")

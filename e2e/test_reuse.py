"""Siblings that follow each other in a pod. tests/kernel/test_reuse.py has which of them may."""

import re

import pytest

from e2e.harness import ApiError, Provider, eventually
from e2e.harness.callers import Cli
from e2e.harness.resources import Pod, Process

ONE_POD = {"reuse": "Siblings", "maxPods": 1}
FAN_OUT = """
    async def on_input(ctx, inputs):
        exits = await ctx.gather([await ctx.spawn("child", input) for input in inputs])
        return [{"name": exit.name, "result": exit.result} for exit in exits]
"""


def fan_out(ns, script, inputs, in_order=True, **spec):
    ns.contract("child", script, worker=ONE_POD, **spec)
    return ns.contract("parent", FAN_OUT, delegates=("child",), constraints={"maxParallel": 1} if in_order else {}).run(
        inputs
    )


def test_nothing_that_a_child_leaves_reaches_the_next(ns):
    script = """
        import json, os, resource, signal, subprocess, sys, threading, time

        TURNS = []
        FOLDERS = (os.environ["HOME"], "/tmp", "/dev/shm")

        def look():
            files = [str(p) for f in FOLDERS for p in sorted(Path(f).rglob("*")) if ".procfab-" not in str(p)]
            return {
                "pod": POD, "files": files, "globals": [len(TURNS), hasattr(json, "left")],
                "environment": dict(os.environ), "folder": os.getcwd(), "umask": os.umask(0),
                "threads": threading.active_count(), "descriptors": len(os.listdir("/proc/self/fd")) < 30,
                "processes": sum(name.isdigit() for name in os.listdir("/proc")), "path": len(sys.path),
                "limit": resource.getrlimit(resource.RLIMIT_NOFILE), "alarm": signal.alarm(0),
                "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
                "note": Path("/dev/termination-log").read_text(),
                "secret": Path.home().joinpath(".config/token").read_text() == "s3cret-value",
            }

        def chatter(number):
            while True:
                print(f"thread of {number}\\n", end="")
                time.sleep(0.01)

        async def on_input(ctx, number):
            seen = look()
            TURNS.append(number)
            json.left = os.environ["LEFT"] = "yes"
            for folder in FOLDERS:
                os.makedirs(f"{folder}/.hidden/deep")
                Path(folder, ".hidden/deep/file").touch()
                os.chmod(f"{folder}/.hidden", 0)
                os.symlink("/", f"{folder}/link")
            Path("/dev/termination-log").write_text("left")
            os.chdir("/tmp")
            resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
            signal.alarm(1000)
            threading.Thread(target=chatter, args=[number]).start()
            daemon = f"trap '' TERM; while :; do echo daemon of {number} >&2; : >/tmp/again; sleep 0.01; done &"
            subprocess.run(["sh", "-c", daemon], start_new_session=True)
            await asyncio.sleep(0.1)
            print(f"child of {number}", end="")
            return seen
    """
    ns.create("Secret", "token", stringData={"value": "s3cret-value"})
    secrets = [{"name": "token", "key": "value", "path": "/home/worker/.config/token"}]

    exits = fan_out(ns, script, list(range(25)), in_order=False, capabilities={"secrets": secrets}).result()

    first = exits[0]["result"]
    assert [exit["result"] for exit in exits] == [first] * 25
    assert (first["processes"], first["secret"]) == (2, True)
    assert first["files"] == ["/home/worker/.config", "/home/worker/.config/token"]
    for number in (0, 12, 24):
        log = Cli(ns)("logs", exits[number]["name"], "--follow").stdout
        assert f"child of {number}" in log
        assert set(re.findall(r"of (\d+)", log)) == {str(number)}
    Pod(ns, first["pod"]).gone()


def test_the_pod_with_its_rights_and_its_live_log_belongs_to_the_child_that_it_serves(ns):
    script = """
        async def on_input(ctx, input):
            print("I am", input, len((await ctx.kube("GET", f"/api/v1/namespaces/{ctx.namespace}/pods"))["items"]) > 0)
            if input == "second":
                await hold(ctx)
            return POD
    """
    rights = {"kubernetes": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}
    parent = fan_out(ns, script, ["first", "second"], capabilities=rights)
    children = {child.get()["spec"]["input"]: child for child in parent.children(2)}
    pod = children["second"].held()
    user = pod.user

    assert children["first"].result() == pod.name
    assert "pod" not in children["first"].status
    assert [each["metadata"]["name"] for each in eventually(children["second"].pods, "its label")] == [pod.name]
    assert [owner["name"] for owner in pod.get()["metadata"]["ownerReferences"]] == [parent.name]
    assert [Cli(ns)("logs", children[name].name).stdout for name in children] == [f"I am {n} True\n" for n in children]
    children["first"].delete()
    pod.release()
    assert [exit["result"] for exit in parent.result()] == [pod.name] * 2
    eventually(lambda: not ns.allows(user, "list", "pods"), "the spare pod to lose its rights")
    pod.gone()


def test_each_child_pays_for_its_own_model_calls_and_an_earlier_ones_are_refused(ns):
    script = """
        import json, os, urllib.error, urllib.request

        def status(url, **headers):
            try:
                return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).status
            except urllib.error.HTTPError as error:
                return error.code

        async def on_input(ctx, calls):
            for _ in range(calls):
                await ctx.chat("Hi")
            token = "Bearer " + Path(os.environ["PROCFAB_TOKEN_FILE"]).read_text()
            as_the_first = status(os.environ["PROCFAB_URL"] + "/gateway/openai/v1/models", Authorization=token)
            return [POD, status(os.environ["OPENAI_BASE_URL"] + "/models"), as_the_first]
    """
    provider = Provider(ns, {"text": "Hello.", "repeat": True, "usage": {"input": 7, "output": 3}})

    exits = fan_out(ns, script, [1, 2], capabilities={"models": [provider.endpoint().name]}).result()

    pod = exits[0]["result"][0]
    assert [exit["result"] for exit in exits] == [[pod, 200, 200], [pod, 200, 410]]
    for exit, tokens in zip(exits, (10, 20), strict=True):
        assert Process(ns, exit["name"]).ended()["usage"]["tokens"] == tokens


@pytest.mark.slow
def test_a_crash_or_a_leftover_that_cannot_be_removed_ends_the_pod_and_harms_no_sibling(ns):
    script = """
        import ctypes, os

        async def on_input(ctx, input):
            print("I am", input)
            if input == "crashes":
                os._exit(0)
            if input == "litters":
                assert ctypes.CDLL(None).shmget(0, 4096, 0o1600) >= 0
            return POD
    """
    exits = fan_out(ns, script, ["first", "crashes", "litters", "last"]).result()

    first, crashed, littered, last = (Process(ns, exit["name"]) for exit in exits)
    assert len({each.result() for each in (first, littered, last)}) == 3
    assert (crashed.ended()["reason"], last.status["attempts"]) == ("WorkerError", 1)
    assert crashed.status["logTail"].split() == ["I", "am", "crashes"]
    logs = [Cli(ns)("logs", each.name, "--follow").stdout for each in (first, crashed, littered, last)]
    assert logs == [f"I am {input}\n" for input in ("first", "crashes", "litters", "last")]


@pytest.mark.parametrize("other", [{"command": ["true"]}, {"handler": "any", "workspace": {"size": "1Gi"}}])
def test_reuse_is_refused_beside_a_command_or_a_workspace(ns, other):
    with pytest.raises(ApiError, match="cannot have reuse"):
        ns.contract("bad", None, worker=ONE_POD | other)

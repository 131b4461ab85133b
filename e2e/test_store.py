"""A store that is moved loses nothing. With one that is older, nothing is run twice."""

import hashlib
import json
import time
from contextlib import ExitStack

import pytest

from e2e.harness import HOLD, ROOT, Database, Message, Process, Provider, eventually, kubectl
from e2e.harness.api import API_VERSIONS
from e2e.harness.callers import Cli
from e2e.harness.store import MAINTENANCE, SERVICE, back_up, in_operator, restore

pytestmark = pytest.mark.disruptive

BOSS = """
    async def on_input(ctx, input):
        return [exit.result for exit in await ctx.gather([await ctx.spawn("slow", each) for each in input])]
"""
LEDGER = """
    async def on_input(ctx, input):
        if input == "hold":
            await hold(ctx)
        ctx.state["seen"] = [*ctx.state.get("seen", []), input]
        return ctx.state["seen"]
"""
PAYER = """
    async def on_input(ctx, input):
        while True:
            await hold(ctx)
            await ctx.chat([{"role": "user", "content": "Again."}])
"""


def statuses(*runs):
    return [run.status for run in runs]


def let_pay(payer, provider, calls):
    payer.held().release()
    eventually(lambda: len(provider.calls) == calls and payer.status["usage"]["tokens"], "the call to be charged")


@pytest.mark.slow
def test_work_goes_on_after_a_move_to_postgresql_and_is_not_run_again_by_the_store_left_behind(ns, api, release):
    provider = Provider(ns)
    slow, ledger = ns.contract("slow", HOLD), ns.contract("ledger", LEDGER, worker={"idleTimeout": "0s"})
    boss = ns.contract("boss", BOSS, delegates=("slow",), failure={"retries": 2}, worker={"idleTimeout": "0s"})
    payer = ns.contract("payer", PAYER, capabilities={"models": [provider.endpoint().name]}).run()
    finished, halfway = boss.run(["a"]), boss.run(["b", "c"])
    later, deleted = ns.contract("echo").run("later", suspend=True), slow.run()
    busy, idle = ledger.resident("first"), ledger.resident("first")
    messages = [busy.send("hold"), busy.send("queued")]
    first, second = halfway.children(2)
    for process in (finished.child(), first, second, busy, payer, deleted):
        process.held()
    idle.sleeps("Idle")
    in_operator("procfab-store", "verify", stdin=back_up())

    with Database(api) as database, ExitStack() as move:
        move.enter_context(release.configured(**MAINTENANCE))
        backup = back_up("--stopped", "--without-files")  # other tests leave some, and `test_files.py` moves its own
        release.upgrade(**database.values)
        restore(backup)
        release.upgrade(**SERVICE)

        for process in (finished.child(), first, busy):
            process.held().release()
        later.edit(suspend=False)
        deleted.delete()
        let_pay(payer, provider, 1)
        assert (finished.result(), later.result(), first.result()) == (["a"], "later", first.get()["spec"]["input"])
        assert messages[1].result() == ["first", "hold", "queued"]
        assert finished.status["attempts"] == finished.child().status["attempts"] == 1
        assert f'"{finished.name}"' in back_up()
        done = [finished, finished.child(), first, later, *messages]
        busy.sleeps("Idle")
        before, pods, payers_pod = statuses(*done), ns.pod_history.names(), payer.held()

        with release.stopped():
            payers_pod.release()  # its call is tried until an operator answers, and the older store knows this pod
            move.close()

    for process in (halfway, second, busy, payer):
        process.reaches("Failed", "StateLost")
    eventually(lambda: not ns.list("Pod", contract="payer") and not ns.list("Pod", contract="slow"), "the pods to go")
    assert (statuses(*done), ns.pod_history.names(), len(provider.calls)) == (before, pods, 1)
    assert idle.ask("second") == ["first", "second"]


@pytest.mark.parametrize("sample", sorted((ROOT / "tests/upgrade").glob("schema-*")), ids=lambda path: path.name)
@pytest.mark.slow
def test_work_that_an_earlier_release_left_in_flight_goes_on(ns, release, sample):
    with release.configured(**MAINTENANCE):
        restore(plant(ns, release, sample), "--replace")

    Cli(ns)("approve", "asker", "--answer", "blue")
    assert Process(ns, "asker").result() == "blue"
    assert Process(ns, "boss").result() == {"drawn": "before the upgrade", "naps": ["0s", "1h", "1h"]}
    assert Process(ns, "boss").status["usage"]["tokens"] == 600
    assert Message(ns, "ledger-4").result() == ["a", "nap", "b", "c"]
    assert Process(ns, "alarmed").ask("report") == ["ring"]


def plant(ns, release, sample):
    """Creates the sample's objects, and returns its backup with their UIDs and with its hour over."""
    saved = json.loads((sample / "objects.json").read_text())
    renamed = {saved["namespace"]: ns.name}

    def rename(text):
        for old in sorted(renamed, key=len, reverse=True):
            text = text.replace(old, renamed[old])
        return text

    for each in saved["objects"]:
        obj = json.loads(rename(json.dumps(each))) | {"apiVersion": API_VERSIONS[each["kind"]]}
        obj["metadata"].pop("uid", None)
        user = ["--as", release.user] if "ownerReferences" in obj["metadata"] else []  # only it may make children
        created = json.loads(kubectl(*user, "create", "-f", "-", "-o", "json", stdin=json.dumps(obj)))
        if obj["kind"] == "ModelEndpoint":
            ns.cleanup.callback(kubectl, "delete", "modelendpoint", obj["metadata"]["name"])
        if "status" in obj:
            renamed[each["metadata"]["uid"]] = created["metadata"]["uid"]
            run = (Process if obj["kind"] == "AgentProcess" else Message)(ns, obj["metadata"]["name"])
            ns.api.call("PATCH", f"{run.path}/status", {"status": obj["status"]})

    shift = time.time() - 3600 - saved["now"]
    *lines, _ = map(json.loads, rename((sample / "store.jsonl").read_text()).splitlines())
    moved = (
        [v + shift if isinstance(v, float) else v for v in line] if isinstance(line, list) else line for line in lines
    )
    body = "".join(f"{json.dumps(line)}\n" for line in moved)
    return f"{body}{json.dumps({'sha256': hashlib.sha256(body.encode()).hexdigest()})}\n"

"""The released worker, CLI and operator beside today's operator. `make e2e-released` builds them and runs this file.

Its name keeps it out of `pytest e2e`, since it needs the released commit in git's history.
"""

import json

import pytest

from e2e.harness import ROOT, McpServer, Process, Provider, eventually
from e2e.harness.callers import Cli
from e2e.harness.database import Database
from e2e.harness.upgrading import upgrade_under_load

RELEASED = ROOT / ".dev/released"


@pytest.fixture(scope="module")
def image():
    assert (RELEASED / "image").exists(), "the released worker and CLI are not built; run `make e2e-released`"
    return (RELEASED / "image").read_text().strip()


@pytest.fixture
def cli(ns, image):
    return Cli(ns, program=(RELEASED / "venv/bin/procfab",))


def images(ns):
    """Of every container that the namespace's workers have had."""
    pods = [pod for pod in ns.pod_history.versions() if "procfab.dev/contract" in pod["metadata"].get("labels", {})]
    return {each["image"] for pod in pods for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])}


def test_the_image_holds_the_released_source(ns, cli, image):
    script = """
        import procfab_worker

        async def on_input(ctx, input):
            package = Path(procfab_worker.__file__).parent
            return {str(file.relative_to(package)): file.read_text() for file in package.rglob("*.py")}
    """
    ns.contract("source", script, worker={"image": image})
    package = RELEASED / "source/worker-image/src/procfab_worker"

    held = json.loads(cli("run", "source").stdout)

    assert held == {str(file.relative_to(package)): file.read_text() for file in package.rglob("*.py")}


def test_a_script_with_a_child_a_step_and_a_model_replays_after_a_person_answers(ns, cli, image):
    provider = Provider(ns, {"text": "Hello."})
    script = """
        async def on_input(ctx, input):
            first_pod = await ctx.step("note the pod", lambda: POD, idempotent=False)
            reply = await ctx.chat([{"role": "user", "content": "Hi"}])
            echoed = await (await ctx.spawn("echo", input)).result()
            colour = await ctx.escalate("Which?", options=["red", "blue"])
            print("painting it", colour)
            return {"replayed": first_pod != POD, "reply": reply.text, "echoed": echoed, "colour": colour}
    """
    granted = {"models": [provider.endpoint().name]}
    ns.contract("echo", worker={"image": image})
    ns.contract("paint", script, delegates=("echo",), worker={"image": image}, capabilities=granted)

    assert cli("run", "paint", '{"é": [1, null]}', "--name=job", "--detach").stdout == "job\n"
    eventually(lambda: cli.json("approvals"), "the question")
    Process(ns, "job").loses_its_pod()
    assert "Which?" in cli("approvals").stdout
    cli("approve", "job", "--answer", "blue")

    assert cli.json("wait", "job")["phase"] == "Succeeded"
    assert cli.json("result", "job") == {
        "replayed": True,
        "reply": "Hello.",
        "echoed": {"é": [1, None]},
        "colour": "blue",
    }
    assert (len(provider.calls), images(ns)) == (1, {image})
    child = Process(ns, "job").child().name
    assert {each["name"]: each["phase"] for each in cli.json("ps")} == {"job": "Succeeded", child: "Succeeded"}
    assert [line.split()[0] for line in cli("ps", "--roots").stdout.splitlines()] == ["NAME", "job"]
    assert child in cli("tree", "job").stdout
    assert {"start", "step", "spawn", "exit", "end"} <= {entry["kind"] for entry in cli.json("journal", "job")}
    assert "spawn" in cli("journal", "job").stdout
    assert cli("logs", "job", "--follow").stdout == "painting it blue\n"


def test_its_pods_are_never_reused(ns, image):
    script = """
        async def on_input(ctx, input):
            return [exit.result for exit in await ctx.gather([await ctx.spawn("child") for _ in range(3)])]
    """
    worker = {"image": image, "reuse": "Siblings", "maxPods": 1}
    ns.contract("child", "async def on_input(ctx, input): return POD", worker=worker)

    assert len(set(ns.contract("parent", script, delegates=("child",)).run().result())) == 3


@pytest.mark.parametrize("profile", [None, "anthropic"], ids=["OpenAI", "Anthropic"])
def test_the_built_in_agent_calls_a_tool_and_remembers_its_conversation(ns, cli, image, profile):
    """The profile `openai` takes tools only in the Responses API, which the released runtime does not speak."""
    kit = McpServer.start(ns)
    add = {"name": f"{kit.name}__add", "arguments": {"a": 1200, "b": 34}}
    provider = Provider(ns, {"calls": [add]}, {"text": "That is the sum."}, {"text": "As I said."}, profile=profile)
    granted = {"models": [provider.endpoint().name], "tools": [kit.granted("add")]}
    ns.contract("agent", None, worker={"image": image}, capabilities=granted)

    first = cli("run", "agent", "Add them.", "--name=agent", "--type=Scoped", "--resident")
    second = cli("send", "agent", "Again?")

    assert (first.stdout, second.stdout) == ("That is the sum.\n", "As I said.\n")
    assert second.stderr.strip() == "As I said."  # the stream
    assert (len(provider.calls), provider.refusals, images(ns)) == (3, [], {image})
    conversation = json.dumps(provider.calls[-1]["body"]["messages"])
    assert all(words in conversation for words in ("Add them.", "1234", "That is the sum.", "Again?"))
    assert "Terminated (Requested)" in cli("kill", "agent").stdout


def test_a_denial_and_a_failure_reach_the_cli(ns, cli, image):
    ns.contract("asker", "async def on_input(ctx, input): await ctx.escalate('May I?')", worker={"image": image})

    cli("run", "asker", "--name=asker", "--detach")
    eventually(lambda: cli.json("approvals", "asker"), "the question")
    cli("deny", "asker", "--reason", "not today")

    assert "not today" in cli("wait", "asker", code=1).stdout
    assert "nobody" in cli.refusal("result", "nobody")


@pytest.mark.disruptive
def test_a_command_runs_beside_the_released_runtime(ns, cli, image, release):
    """A command's runtime is the chart's worker image, whatever image the contract names."""
    model = Provider(ns, {"text": "hello from the model"}).endpoint()
    script = """
        ask='{"messages": [{"role": "user", "content": "Hi"}]}'
        wget -qO- --post-data "$ask" $OPENAI_BASE_URL/chat/completions >&2
        echo >&2
        cp $PROCFAB_INPUT $PROCFAB_RESULT
    """
    busybox = (ROOT / ".dev/busybox-image").read_text().strip()
    repository, _, tag = image.rpartition(":")
    with release.configured(worker={"image": {"repository": repository, "tag": tag}}):
        worker = {"image": busybox, "command": ["ash", "-ec", script]}
        ns.contract("copy", None, worker=worker, capabilities={"models": [model.name]})

        assert json.loads(cli("run", "copy", "hello", "--name=copy").stdout)["input"] == "hello"
        assert "hello from the model" in cli("logs", "copy", "--follow").stdout
        assert images(ns) == {image, busybox}


@pytest.mark.disruptive
def test_a_rolling_upgrade_of_two_released_replicas_fails_no_message_and_no_model_call(ns, api, release, image):
    tag = {"tag": image.rpartition(":")[2]}
    with Database(api) as database, release.configured():
        today = release.values()
        release.upgrade(
            str(RELEASED / "source/charts/procfab"),
            replicas=2,
            ceiling={"hosts": None, "hostRanges": None},
            image=tag,
            worker={"image": tag},
            **database.values,
        )
        assert database.sql("SELECT version FROM store") == "3"
        upgrade_under_load(ns, lambda: release.upgrade(image=today["image"], worker=today["worker"]))
        assert int(database.sql("SELECT version FROM store")) > 3
        assert ns.contract("new").run("after").result() == "after"

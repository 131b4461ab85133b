"""Any container as a worker. The image has no Python, no C library and no /bin/sh."""

import json

import pytest

from e2e.harness import ROOT, Pod, Provider, eventually

READ_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}


@pytest.fixture
def contract(ns):
    record = ROOT / ".dev/busybox-image"
    assert record.exists(), "the image without Python is not built; run `make busybox`"

    def create(command, *, name="job", worker=(), **spec):
        command = ["ash", "-c", command] if isinstance(command, str) else command
        worker = {"image": record.read_text().strip(), "command": command} | dict(worker)
        return ns.contract(name, None, worker=worker, **spec)

    return create


def test_a_command_that_exits_at_once_is_revised_in_a_new_pod(ns, contract):
    check = {"rule": "result.feedback != null", "message": "Once more."}
    copy = contract(["cp", "$(PROCFAB_INPUT)", "$(PROCFAB_RESULT)"], task="Copy.", success={"checks": [check]})

    result = copy.run({"deep": [None, "é"]}).result()

    told = {"task": "Copy.", "rules": [], "documents": {}, "input": {"deep": [None, "é"]}}
    assert result == told | {"feedback": "Once more.", "attempt": 1}
    assert len({pod["metadata"]["name"] for pod in ns.pod_history.versions()}) == 2


def test_a_command_in_a_warm_pod_waits_for_its_input(ns, contract):
    copy = contract(["cp", "$(PROCFAB_INPUT)", "$(PROCFAB_RESULT)"], worker={"warm": 1})
    eventually(lambda: copy.status.get("warm", {}).get("ready"), "a warm pod")
    (warm,) = ns.list("Pod", contract=copy.name)

    assert copy.run("late").result()["input"] == "late"
    Pod(ns, warm["metadata"]["name"]).gone()


def test_megabytes_reach_the_parent_whole_from_standard_output_or_the_result_file(ns, contract):
    contract("echo noise >&2; seq 700000", name="prints")
    contract("{ echo [; seq -s, 700000; echo ]; } >$PROCFAB_RESULT", name="writes")
    parent = """
        async def on_input(ctx, input):
            text, numbers = await ctx.gather([await ctx.spawn("prints"), await ctx.spawn("writes")])
            wanted = range(1, 700001)
            return [text.result == "".join(f"{n}\\n" for n in wanted), numbers.result == list(wanted)]
    """
    assert ns.contract("parent", parent, delegates=("prints", "writes")).run().result() == [True, True]


def test_it_has_a_home_the_gateway_and_its_rights_and_not_the_pods_token(ns, contract):
    model = Provider(ns, {"text": "hello from the model"}).endpoint()
    script = """
        set -e
        ask='{"messages": [{"role": "user", "content": "Hi"}]}'
        wget -qO $HOME/reply --post-data "$ask" $OPENAI_BASE_URL/chat/completions
        cat $HOME/reply
        ls /var/run/secrets
        wget -qO- ${PROCFAB_MCP_URL%/mcp}/../worker/v1/hello --post-data '{}' 2>&1 || true
        orphan=$(sleep 0.05 & echo $!)
        while [ -e /proc/$orphan ]; do sleep 0.05; done  # a zombie would stay
        echo waiting >&2
        until [ -e /tmp/go ]; do sleep 0.1; done
    """
    process = contract(script, capabilities={"models": [model.name], "kubernetes": [READ_PODS]}).run()
    pod = Pod(ns, eventually(lambda: (s := process.status).get("progress") and s["pod"], "the command to run"))
    assert ns.allows(pod.user, "list", "pods")
    eventually(lambda: "waiting" in pod.log(), "its standard error in the pod's log")
    ns.kubectl("exec", pod.name, "-c", "procfab-command", "--", "touch", "/tmp/go")

    status = process.reaches("Succeeded")

    reply, rest = json.JSONDecoder().raw_decode(status["result"])
    assert reply["choices"][0]["message"]["content"] == "hello from the model"
    secrets, refusal = status["result"][rest:].splitlines()
    assert (secrets, "400" in refusal, status["usage"]["tokens"]) == ("kubernetes.io", True, 15)


def test_each_way_of_failing_has_its_true_reason(contract):
    small = {"resources": {"limits": {"memory": "32Mi"}}}
    crash = contract("echo no such table >&2; exit 3", name="crash").run()
    hog = contract(["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"], name="hog", constraints=small).run()
    absent = contract(["true"], name="absent", worker={"image": "localhost/absent:1", "imagePullPolicy": "Never"}).run()

    status = crash.reaches("Failed", "WorkerError")
    assert ("code 3" in status["message"], status["logTail"].strip()) == (True, "no such table")
    assert "limit 32Mi" in hog.reaches("Failed", "OOMKilled")["message"]
    absent.reaches("Pending", "ErrImageNeverPull")


def test_a_lost_pod_costs_no_attempt_and_the_command_runs_again(ns, contract):
    script = "[ -e /workspace/ran ] && exec echo again; touch /workspace/ran; echo first; sleep 1000"
    process = contract(script, worker={"workspace": {"size": "1Mi"}}).run()
    pod = eventually(lambda: (s := process.status).get("progress") and s["pod"], "the command to run")

    Pod(ns, pod).evict()

    status = process.reaches("Succeeded")
    assert (status["result"], status["attempts"]) == ("again\n", 1)

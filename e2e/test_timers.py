"""A long wait costs no pod, and the turn goes on where it stood."""

import json

from e2e.harness import HOLD, Process, eventually


def test_a_parked_turn_replays_on_a_new_pod_unseen_by_except_and_finally(ns):
    ns.contract("slow", HOLD)
    script = """
        async def on_input(ctx, input):
            first_pod = await ctx.step("where", lambda: POD)
            child = await ctx.spawn("slow", "from the child")
            try:
                _, result = await asyncio.gather(ctx.sleep("1s"), child.result())
            except BaseException:
                return "swallowed"
            finally:
                ctx.state["finally"] = await ctx.step("finally", lambda: POD)
            return {"result": result, "moved": first_pod != POD, "finallyRanHere": ctx.state["finally"] == POD}
    """
    parent = ns.contract("parent", script, delegates=("slow",), worker={"idleTimeout": "0s"}).run()
    child_pod = parent.child().held()
    parent.sleeps()

    child_pod.release()

    assert parent.result() == {"result": "from the child", "moved": True, "finallyRanHere": True}
    assert parent.status["attempts"] == 1


def test_a_schedule_takes_the_lines_that_a_cronjob_takes(ns):
    good = ["0 9 ? * MON", "* * 10 * */2", "5/15 ?/2 1,,2 jan/3 sun-Tue", "@midnight", "@every 1.5h", "@every 1s"]
    bad = ["60 * * * *", "* * * * sat-sun", "*/0 * * * *", "@reboot", "@every 1d", "* * * * * *", "TZ=UTC 0 7 * * *"]
    job = {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}}}
    ns.contract("echo")

    def create(version, kind, name, spec, *options):
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        try:
            return ns.kubectl("create", "-f", "-", *options, stdin=json.dumps(manifest))
        except AssertionError as refusal:
            if "spec.schedule" not in str(refusal):
                raise
            return None

    def is_scheduled(name, line):
        spec = {"contract": "echo", "type": "Scoped", "resident": True, "schedule": {"cron": line, "input": "tick"}}
        if not create("procfab.dev/v1alpha1", "AgentProcess", name, spec):
            return False
        process = Process(ns, name)
        eventually(lambda: "nextTick" in (s := process.status) or s.get("reason") == "InvalidSpec", "a verdict")
        return "nextTick" in process.status

    for n, line in enumerate([*good, *bad]):
        in_cronjob = create("batch/v1", "CronJob", "c", {"schedule": line, "jobTemplate": job}, "--dry-run=server")
        assert (line, bool(in_cronjob), is_scheduled(f"p{n}", line)) == (line, line in good, line in good)
    ticking = Process(ns, f"p{good.index('@every 1s')}")
    eventually(lambda: ticking.status.get("result") == "tick", "a tick's answer")

"""A pod lost through no fault of the worker costs nothing, and can do no more harm."""

import json
from http.client import HTTPConnection

from e2e.harness import HOLD


def test_a_turn_resumes_on_a_new_pod_with_its_state_and_finished_steps(ns):
    script = """
        async def on_input(ctx, input):
            ctx.state["turns"] = ctx.state.get("turns", 0) + 1
            if input == "interrupted":
                stepped_in = await ctx.step("where", lambda: POD)
                await ctx.sleep("1ms")  # by now the kernel has the step
                await hold(ctx)
                return {"turns": ctx.state["turns"], "steppedIn": stepped_in, "pod": POD, "attempt": ctx.attempt}
    """
    resident = ns.contract("counter", script).resident("first")
    message = resident.send("interrupted")
    old = resident.held()

    old.evict()
    new = resident.held(after=old)
    new.release()

    assert message.result() == {"turns": 2, "steppedIn": old.name, "pod": new.name, "attempt": 1}


def test_the_kernel_refuses_a_lost_pod_while_its_token_is_still_fresh(ns, release):
    process = ns.contract("slow", HOLD).run("once")
    old = process.held()
    account = old.user.rpartition(":")[2]
    binding = ["--bound-object-kind=Pod", f"--bound-object-name={old.name}"]
    token = ns.kubectl("create", "token", account, "--audience=procfab-worker", *binding).strip()
    token_for_the_api_server = ns.kubectl("create", "token", account, *binding).strip()

    with release.forwarded("worker") as address:
        assert heartbeat(address, token) == 200
        assert heartbeat(address, token_for_the_api_server) == 401
        old.kill()
        new = process.held(after=old)
        assert heartbeat(address, token) in (401, 410)

    new.release()
    assert process.result() == "once"


def heartbeat(address: str, token: str) -> int:
    connection = HTTPConnection(address, timeout=30)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request("POST", "/worker/v1/heartbeat", json.dumps({}), headers)
    with connection.getresponse() as response:
        response.read()
    connection.close()
    return response.status

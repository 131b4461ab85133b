"""A worker's own failure is reported with its true reason, and costs an attempt."""

import pytest


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        pytest.param("raise ValueError('no such invoice')", "WorkerError", "no such invoice", id="exception"),
        pytest.param("import os; os._exit(0)", "WorkerError", "answer", id="exit"),
        pytest.param("hoard = [b'x' * 2**20 for _ in range(512)]", "OOMKilled", "memory", id="memory"),
        pytest.param("return {'ids': {1, 2}}", "WorkerError", "JSON", id="not-json"),
    ],
)
def test_a_failure_gives_its_reason_and_the_tail_of_the_log(ns, fault, reason, words):
    script = f"""
        async def on_input(ctx, input):
            print("last words", flush=True)
            {fault}
    """
    process = ns.contract("faulty", script, constraints={"resources": {"limits": {"memory": "96Mi"}}}).run()

    status = process.reaches("Failed", reason)

    assert words in status["message"]
    assert "last words" in status["logTail"]
    assert status["attempts"] == 1
    assert process.conditions["Failed"] and process.conditions["Stalled"]
    process.loses_its_pod()


FLAKY = """
    async def on_input(ctx, input):
        if ctx.attempt < input["worksAt"]:
            raise RuntimeError(f"attempt {ctx.attempt} broke")
        return ctx.feedback
"""


def test_a_retry_is_told_what_went_wrong(ns):
    process = ns.contract("flaky", FLAKY, failure={"retries": 2, "backoff": "1s"}).run({"worksAt": 2})

    assert "attempt 1 broke" in process.result()
    assert process.status["attempts"] == 2


def test_the_last_failure_stands_when_the_retries_run_out(ns):
    process = ns.contract("flaky", FLAKY, failure={"retries": 1, "backoff": "0s"}).run({"worksAt": 3})

    status = process.reaches("Failed", "WorkerError")

    assert "attempt 2 broke" in status["message"]
    assert status["attempts"] == 2


def test_a_retry_waits_out_its_backoff(ns):
    process = ns.contract("flaky", FLAKY, failure={"retries": 1, "backoff": "1h"}).run({"worksAt": 2})

    process.reaches(reason="BackingOff")

    process.loses_its_pod()
    assert process.status["reason"] == "BackingOff"


def test_a_turn_that_does_nothing_for_the_stall_timeout_fails(ns):
    script = """
        async def on_input(ctx, input):
            await asyncio.Event().wait()
    """
    process = ns.contract("stuck", script, constraints={"stallTimeout": "2s"}).run()

    assert "stallTimeout" in process.reaches("Failed", "Stalled")["message"]
    process.loses_its_pod()


def test_a_worker_that_freezes_is_noticed_and_replaced(ns):
    # A C call that keeps the interpreter's lock stops every thread.
    script = """
        import ctypes

        async def on_input(ctx, input):
            if await ctx.step("first pod", lambda: POD) == POD and ctx.attempt == 1:
                ctypes.PyDLL(None).sleep(3600)
            return POD
    """
    process = ns.contract("frozen", script, failure={"retries": 1, "backoff": "0s"}).run()

    answered_in = process.result()

    assert len(ns.pod_history.names() - {answered_in}) == 1
    process.loses_its_pod()


def test_a_failure_in_a_resident_ends_the_request_and_keeps_the_committed_state(ns):
    script = """
        async def on_input(ctx, input):
            ctx.state["total"] = ctx.state.get("total", 0) + input
            assert input > 0, "only positive amounts"
            return ctx.state["total"]
    """
    resident = ns.contract("till", script).resident()
    assert resident.ask(5) == 5

    assert "only positive amounts" in resident.send(-1).reaches("Failed", "WorkerError")["message"]

    assert resident.ask(2) == 7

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


@pytest.mark.slow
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

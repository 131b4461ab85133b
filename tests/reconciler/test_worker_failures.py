"""A worker's own failure is reported with its true reason, and costs an attempt."""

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

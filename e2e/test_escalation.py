"""Recovery, and the people who are asked when a worker crashes."""

from e2e.harness import eventually
from e2e.harness.callers import Application

CRASH = """
    import os

    async def on_input(ctx, input):
        if ctx.feedback:
            return ctx.feedback
        print("the disk is on fire", flush=True)
        os._exit(3)
"""


def asked(app):
    (decision,) = eventually(lambda: app.get("decisions").json["items"], "a person to be asked")
    return decision


def holds_no_pod(process):
    process.reaches("Hibernating")
    eventually(lambda: not process.pods(), f"{process} to have no pod", patience=50)  # sooner than its idleTimeout


def test_a_recovery_reads_the_log_of_a_crashed_pod_and_its_advice_reaches_the_next(ns):
    medic = """
        async def on_input(ctx, case):
            (attempt,) = case["attempts"]
            return {"action": "retry", "feedback": f"{attempt['reason']} after: {attempt['logTail']}"}
    """
    ns.contract("medic", medic)

    result = ns.contract("crash", CRASH, failure={"recovery": {"contract": "medic"}}).run().result()

    assert "WorkerError after:" in result and "the disk is on fire" in result


def test_a_failure_pages_someone_and_waits_for_them_without_a_pod(ns, api_address):
    ns.contract("page")
    spec = {"failure": {"escalate": True}, "hooks": {"decision": [{"contract": "page"}]}}
    process = ns.contract("crash", CRASH, **spec).run()
    app = Application(ns, api_address, "approver")
    decision = asked(app)

    assert process.child().result() == decision
    assert "the disk is on fire" in decision["subject"]["attempts"][0]["logTail"]
    holds_no_pod(process)
    app.post(f"processes/{process.name}/approve", {"answer": "It is out now."})

    assert process.result() == "It is out now."

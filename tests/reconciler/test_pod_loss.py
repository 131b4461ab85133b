"""A pod lost through no fault of the worker costs nothing."""

import pytest

from e2e.harness import Pod


@pytest.mark.parametrize("lose", [Pod.kill, Pod.delete], ids=["force-deleted", "deleted"])
def test_a_turn_resumes_on_a_new_pod_with_its_state_and_finished_steps(ns, lose):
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

    lose(old)
    new = resident.held(after=old)
    new.release()

    assert message.result() == {"turns": 2, "steppedIn": old.name, "pod": new.name, "attempt": 1}


def test_an_interrupted_step_that_is_not_idempotent_is_not_repeated(ns):
    script = """
        from procfab_worker import OutcomeUnknown

        async def on_input(ctx, input):
            async def pay():
                await hold(ctx)
            try:
                await ctx.step("pay", pay, idempotent=False)
            except OutcomeUnknown:
                return "unknown"
    """
    process = ns.contract("payer", script).run()

    process.held().kill()

    assert process.result() == "unknown"

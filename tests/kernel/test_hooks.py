import pytest

from tests.support.handlers import broken, echo, outcome
from tests.support.world import RESIDENT

SYNC = {"endRequest": [{"contract": "hook"}]}
ASYNC = {"endRequest": [{"contract": "hook", "async": True}]}


async def slow(ctx, input):
    await ctx.sleep("10m")
    return input


async def test_a_sync_hook_delays_the_answer_and_is_given_input_and_result(world):
    await world.contract("hook", slow)
    await world.contract("main", lambda ctx, input: input + 1, hooks=SYNC)
    status = await world.start("main", input=1)
    assert outcome(status) == ("Hibernating", "AwaitingHooks")
    assert "result" not in status.wire()
    await world.wait("10m")
    (hook,) = await world.children("main")
    assert ((await world.status("main")).result, (await world.status(hook.name)).result) == (
        2,
        {"input": 1, "result": 2},
    )


async def test_continue_sends_the_answer_back_and_hooks_fire_again(world):
    await world.contract("hook", lambda ctx, input: {"continue": "Say please."} if input["result"] == "first" else {})
    await world.contract("main", lambda ctx, input: ctx.feedback or "first", hooks=SYNC)
    assert (await world.start("main")).result == "Say please."
    assert len(await world.children("main")) == 2


async def test_continue_is_bounded_by_max_revisions(world):
    await world.contract("hook", lambda ctx, input: {"continue": "More."})
    await world.contract("main", echo, hooks=SYNC, success={"maxRevisions": 1})
    assert outcome(await world.start("main", input=1)) == ("Failed", "ContractViolated")


async def test_an_async_hook_delays_only_the_exit_and_runs_once_across_an_outage(world):
    await world.contract("hook", slow)
    await world.contract("main", echo, hooks=ASYNC)
    await world.start("main", type="Scoped")
    assert (await world.ask("main", 1)).result == 1
    status = await world.status("main")
    assert (*outcome(status), status.result) == ("Hibernating", "AwaitingHooks", 1)
    await world.stay_down("20m")
    assert (await world.status("main")).phase == "Succeeded"
    assert [hook.phase for hook in await world.children("main")] == ["Succeeded"]


async def test_an_async_hook_cannot_send_an_answer_back(world):
    await world.contract("hook", lambda ctx, input: {"continue": "More."})
    await world.contract("main", lambda ctx, input: ctx.feedback or "first", hooks=ASYNC)
    assert (await world.start("main")).result == "first"


@pytest.mark.parametrize("hooks", [SYNC, ASYNC])
@pytest.mark.parametrize("exists", [True, False])
async def test_a_failed_hook_is_reported_and_changes_nothing(world, hooks, exists):
    if exists:
        await world.contract("hook", broken)
    await world.contract("main", echo, hooks=hooks)
    assert outcome(await world.start("main", input=1)) == ("Succeeded", "Completed")
    assert [event.process.name for event in world.kubernetes_events if event.reason == "HookFailed"] == ["main"]


async def test_hooks_run_for_each_request_outside_the_limits_on_children(world):
    await world.contract("hook", echo)
    await world.contract("main", echo, hooks=SYNC, constraints={"maxDepth": 0, "budget": {"children": 0}})
    await world.start("main", **RESIDENT)
    await world.send("main", 1, 2)
    assert [hook.phase for hook in await world.children("main")] == ["Succeeded"] * 2

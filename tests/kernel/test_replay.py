import asyncio

import pytest

from procfab.kernel.pods import identity
from procfab.model.reasons import Cause
from procfab.rules.failure import Crashed
from procfab_worker import OutcomeUnknown
from tests.support.handlers import broken, count, echo, nap, outcome, stuck
from tests.support.world import RESIDENT, hang

AGAIN = {"retries": 1, "backoff": "0s"}


async def test_a_lost_turn_comes_again_with_the_state_from_before_and_its_finished_steps(world):
    ran, go_on = [], asyncio.Event()

    async def work(ctx, input):
        seen = await count(ctx, await ctx.step("fetch", lambda: ran.append(input) or input))
        if input == "b":
            await hang(go_on)
        return seen

    await world.contract("work", work)
    await world.start("work", input="a", **RESIDENT)
    message = await world.send("work", "b")
    await world.lose_pod("work")
    go_on.set()
    await world.catch_up()
    status = await world.message(message)
    assert (status.result, status.attempts, ran) == (["a", "b"], 1, ["a", "b"])


async def test_a_lost_pods_calls_are_refused(world):
    await world.contract("stuck", stuck)
    await world.start("stuck")
    (old,) = world.pods.values()
    await world.lose_pod("stuck")
    (new,) = world.pods.values()
    namesake = identity.PodIdentity(new.caller.namespace, new.caller.name, "another-uid")
    for caller in (old.caller, namesake):
        with pytest.raises(identity.Fenced):
            await world.call(caller, "commit", {"turn": (await world.process("stuck")).turn, "answer": 1})


async def test_a_pod_cannot_commit_another_processs_turn(world):
    await world.contract("stuck", stuck)
    await world.start("first", "stuck")
    (pod,) = world.pods.values()
    await world.start("second", "stuck")
    with pytest.raises(identity.TurnOver):
        await world.call(pod.caller, "commit", {"turn": (await world.process("second")).turn, "answer": 1})


async def test_free_pod_losses_are_bounded(make_world):
    world = make_world(limits={"podLosses": 2})
    await world.contract("stuck", stuck)
    await world.start("stuck")
    phases = []
    for _ in range(3):
        await world.lose_pod("stuck")
        phases.append((await world.status("stuck")).phase)
    assert (phases, (await world.status("stuck")).reason) == (["Running", "Running", "Failed"], "PodLost")


async def test_a_crash_costs_an_attempt_only_in_a_turn(world):
    crash = Crashed(Cause("OOMKilled", "out of memory"))
    await world.contract("count", count)
    await world.start("count", input="a", **RESIDENT)
    await world.lose_pod("count", crash)
    assert (await world.status("count")).last_request.reason == "Completed"
    message = await world.send("count", "hang")
    await world.lose_pod("count", crash)
    assert outcome(await world.message(message)) == ("Failed", "OOMKilled")


@pytest.mark.parametrize(("idempotent", "runs", "result"), [(True, 2, "done"), (False, 1, "unknown")])
async def test_an_interrupted_step_runs_again_only_if_idempotent(world, idempotent, runs, result):
    began = []

    async def charge():
        began.append(1)
        if len(began) == 1:
            await hang()
        return "done"

    async def pay(ctx, input):
        try:
            return await ctx.step("charge", charge, idempotent=idempotent)
        except OutcomeUnknown:
            return "unknown"

    await world.contract("pay", pay)
    await world.start("pay")
    await world.lose_pod("pay")
    assert (len(began), (await world.status("pay")).result) == (runs, result)


async def test_a_retry_does_not_repeat_a_step_whose_outcome_was_lost_in_a_crash(world):
    began = []

    async def pay(ctx, input):
        await ctx.step("charge", lambda: began.append(1) or hang(), idempotent=False)

    await world.contract("pay", pay, failure={"retries": 2, "backoff": "0s"})
    await world.start("pay")
    await world.lose_pod("pay", Crashed(Cause("OOMKilled", "out of memory")))
    status = await world.status("pay")
    assert (len(began), status.attempts) == (1, 3)
    assert "may or may not have taken effect" in status.message


@pytest.mark.parametrize("second_chance", ["retry", "revision"])
async def test_only_side_effects_and_keyed_successes_carry_over(world, second_chance):
    ran = []

    async def parent(ctx, input):
        again = ctx.feedback is not None
        await ctx.step("read", lambda: ran.append("read"))
        await ctx.step("write", lambda: ran.append("write"), idempotent=False)
        children = [
            await ctx.spawn("echo", "keyed", key="a"),
            await ctx.spawn("echo", "unkeyed"),
            await ctx.spawn("echo", f"changed {again}", key="b"),
            await ctx.spawn("broken", key="c"),
        ]
        names = [exit.name for exit in await ctx.gather(children)]
        ran.append(names)
        await ctx.spawn("stuck", key="d")
        assert again or second_chance == "revision"
        return again

    for handler in (echo, broken, stuck):
        await world.contract(handler.__name__, handler)
    checks = {"checks": [{"rule": "result"}]}
    await world.contract("parent", parent, delegates=["echo", "broken", "stuck"], failure=AGAIN, success=checks)
    assert (await world.start("parent")).phase == "Succeeded"
    read, write, first, read_again, second = ran
    assert (read, write, read_again) == ("read", "write", "read")
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, False, False, False]
    assert (await world.status("parent")).children.active == 0


async def test_a_retry_does_not_repeat_a_step_that_acted_but_gave_a_value_that_is_not_json(world):
    began = []

    async def pay(ctx, input):
        await ctx.step("charge", lambda: began.append(1) or object(), idempotent=False)

    await world.contract("pay", pay, failure=AGAIN)
    assert ((await world.start("pay")).attempts, began) == (2, [1])


async def test_a_side_effect_that_raised_is_tried_again_in_the_next_attempt(world):
    async def pay(ctx, input):
        return await ctx.step("charge", lambda: 1 / (ctx.attempt - 1), idempotent=False)

    await world.contract("pay", pay, failure=AGAIN)
    assert (await world.start("pay")).result == 1


async def test_handlers_that_catch_everything_cannot_disturb_parking(world):
    async def wary(ctx, input):
        async def branch(duration):
            try:
                await ctx.sleep(duration)
            except BaseException:
                ctx.state["swallowed"] = True
                await ctx.spawn("echo")
            finally:
                ctx.state["ends"] = [*ctx.state.get("ends", []), duration]

        await asyncio.gather(branch("20m"), branch("10m"))
        return ctx.state

    await world.contract("echo", echo)
    await world.contract("wary", wary, delegates=["echo"])
    await world.start("wary")
    await world.wait("20m")
    assert (await world.status("wary")).result == {"ends": ["10m", "20m"]}
    assert (world.pods_started, await world.children("wary")) == (3, [])


async def test_a_race_has_the_same_winner_at_every_replay(world):
    winners = []

    async def race(ctx, input):
        timer, child = asyncio.create_task(ctx.sleep("5m")), await ctx.spawn("nap", "2m")
        done, _ = await asyncio.wait([timer, asyncio.create_task(child.result())], return_when="FIRST_COMPLETED")
        winners.append([task.result() for task in done])
        await ctx.sleep("10m")

    await world.contract("nap", nap)
    await world.contract("race", race, delegates=["nap"])
    await world.start("race")
    await world.wait("15m")
    assert winners == [["2m"]] * 3


async def test_a_silent_worker_is_replaced_at_no_cost_in_attempts(world):
    await world.contract("stuck", stuck)
    first = (await world.start("stuck")).pod
    next(iter(world.pods.values())).silent = True
    await world.stay_down("10m")
    await world.wait("59s")
    assert (await world.status("stuck")).pod == first
    await world.wait("1s")
    status = await world.status("stuck")
    assert (status.phase, status.attempts) == ("Running", 1)
    assert status.pod != first


async def test_a_turn_that_does_nothing_stalls_but_one_that_waits_does_not(world):
    await world.contract("stuck", stuck, constraints={"stallTimeout": "5m"})
    await world.contract("nap", nap, constraints={"stallTimeout": "5m"}, worker={"idleTimeout": "1h"})
    await world.start("stuck")
    await world.start("nap", input="20m")
    await world.wait("20m")
    assert [(await world.status(name)).reason for name in ("stuck", "nap")] == ["Stalled", "Completed"]

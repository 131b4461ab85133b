import asyncio

import pytest

from procfab.kernel.observe import contracts
from procfab.model.reasons import Cause
from tests.support.handlers import count, echo, nap, outcome
from tests.support.world import NAMESPACE, RESIDENT, hang


async def test_a_resident_with_no_request_is_idle_without_a_pod_or_hooks(world):
    await world.contract("hook", echo)
    await world.contract("count", count, hooks={"endRequest": [{"contract": "hook"}]})
    assert (await world.start("count", **RESIDENT)).phase == "Idle"
    await world.wait("30d")
    assert (world.pods_started, await world.children("count")) == (0, [])


async def test_fifty_messages_wake_one_pod_and_are_handled_once_in_order(world):
    await world.contract("count", count)
    await world.start("count", **RESIDENT)
    ids = await world.send("count", *range(50))
    assert [(await world.message(id)).result for id in ids] == [list(range(n + 1)) for n in range(50)]
    assert world.pods_started == 1


@pytest.mark.parametrize(("pause", "pods"), [("29.999s", 1), ("30s", 2)])
async def test_a_message_is_answered_on_either_side_of_the_pods_release(world, pause, pods):
    await world.contract("count", count, worker={"idleTimeout": "10m"})
    await world.start("count", input="a", idleTimeout="30s", **RESIDENT)
    await world.wait(pause)
    assert (await world.ask("count", "b")).result == ["a", "b"]
    assert world.pods_started == pods


async def test_a_turn_longer_than_the_idle_timeout_is_not_cut_off(world):
    done = asyncio.Event()

    async def slow(ctx, input):
        await hang(done)
        return "done"

    await world.contract("slow", slow, worker={"idleTimeout": "1s"})
    await world.start("slow")
    await world.wait("30m")
    done.set()
    await world.catch_up()
    assert ((await world.status("slow")).result, world.pods_started) == ("done", 1)


async def test_a_scoped_process_ends_when_all_is_answered_and_refuses_what_comes_later(world):
    await world.contract("count", count)
    assert (await world.start("count", type="Scoped")).phase == "Idle"
    await world.send("count", "a", "b")
    assert (await world.status("count")).result == ["a", "b"]
    assert outcome(await world.ask("count", "c")) == ("Failed", "ProcessEnded")


async def test_an_ephemeral_process_takes_no_messages(world):
    await world.contract("count", count)
    await world.start("count", input="hang")
    assert outcome(await world.ask("count")) == ("Failed", "NotAccepting")


async def test_a_full_mailbox_refuses_the_newest_and_keeps_the_rest(make_world):
    world = make_world(limits={"mailbox": 2})
    await world.contract("count", count)
    await world.start("count", **RESIDENT)
    ids = await world.send("count", 1, 2, 3)
    assert [(await world.message(id)).reason for id in ids] == ["Completed", "Completed", "MailboxFull"]


async def test_a_withdrawn_message_never_runs_and_a_running_one_is_cancelled(world):
    await world.contract("count", count)
    await world.start("count", **RESIDENT)
    running, queued, last = await world.send("count", "hang", "never", "last")
    await world.withdraw(queued)
    await world.withdraw(running)
    assert (await world.message(last)).result == ["last"]
    assert (await world.status("count")).phase == "Idle"


async def test_a_failure_ends_a_residents_request_and_pod_but_not_its_life(world):
    await world.contract("count", count)
    await world.start("count", input="a", **RESIDENT)
    assert outcome(await world.ask("count", "fail")) == ("Failed", "WorkerError")
    status = await world.status("count")
    assert (status.phase, status.pod, status.last_request.reason) == ("Idle", None, "WorkerError")
    assert (await world.ask("count", "b")).result == ["a", "b"]


async def test_a_failure_ends_a_scoped_process_and_its_queued_messages_hear_of_it(world):
    await world.contract("count", count)
    await world.start("count", type="Scoped")
    _, queued = await world.send("count", "fail", "b")
    status = await world.status("count")
    assert (*outcome(status), status.last_request.reason) == ("Failed", "WorkerError", "WorkerError")
    assert outcome(await world.message(queued)) == ("Failed", "ProcessEnded")


async def test_a_message_with_bad_input_does_not_end_a_scoped_process(world):
    await world.contract("count", count, context={"inputSchema": {"type": "string"}})
    await world.start("count", type="Scoped")
    assert (await world.ask("count", 5)).reason == "InvalidInput"
    assert (await world.ask("count", "a")).result == ["a"]


async def test_a_retry_keeps_its_place_ahead_of_later_messages(world):
    async def second_time(ctx, input):
        assert input != "a" or ctx.attempt == 2
        return await count(ctx, input)

    await world.contract("count", second_time, failure={"retries": 1})
    await world.start("count", **RESIDENT)
    _, later = await world.send("count", "a", "b")
    await world.wait("5s")
    assert (await world.message(later)).result == ["a", "b"]


async def test_a_resident_answers_other_messages_while_a_request_waits_for_a_child(world):
    async def front(ctx, input):
        if input == "quick":
            return "at once"
        await ctx.spawn("nap", "10m")
        return None

    async def on_child_exit(ctx, exit):
        return exit.result

    await world.contract("nap", nap)
    await world.contract("front", front, on_child_exit, delegates=["nap"])
    await world.start("front", **RESIDENT)
    slow, quick = await world.send("front", "slow", "quick")
    assert ((await world.message(slow)).phase, (await world.message(quick)).result) == ("Running", "at once")
    await world.wait("10m")
    assert (await world.message(slow)).result == "10m"


async def test_an_edit_reaches_the_next_request_on_a_new_pod_and_spares_the_open_one(world):
    async def report(ctx, input):
        await ctx.sleep(input)
        return await count(ctx, ctx.task)

    await world.contract("report", report, task="old")
    await world.start("report", **RESIDENT)
    first, second = await world.send("report", "10m", 0)
    await world.contract("report", report, task="new")
    await world.wait("10m")
    assert [(await world.message(id)).result for id in (first, second)] == [["old"], ["old", "new"]]
    assert world.pods_started == 3


async def test_a_process_waits_for_its_contract_to_exist_and_to_be_ready(world):
    assert outcome(await world.start("echo", input=1)) == ("Pending", "ContractNotFound")
    await world.kernel.run(contracts.observe, NAMESPACE, "echo", Cause("InvalidContract", "line 3"))
    status = await world.status("echo")
    assert (*outcome(status), status.message) == ("Pending", "ContractNotReady", "line 3")
    await world.wait("7d")
    await world.contract("echo", echo)
    assert (await world.status("echo")).result == 1


async def test_an_open_request_outlives_its_contract(world):
    await world.contract("nap", nap)
    await world.start("nap", input="10m")
    await world.kernel.run(contracts.observe, NAMESPACE, "nap", None)
    await world.wait("10m")
    assert (await world.status("nap")).phase == "Succeeded"

import asyncio

from procfab.kernel.observe import messages, processes
from procfab.model.process import ProcessSpec
from procfab.model.records import Process
from tests.support import costly
from tests.support.handlers import echo, outcome, stuck
from tests.support.world import NAMESPACE, RESIDENT

ENDLESS_INPUT = {"inputSchema": costly.ENDLESS_FOR_INTEGERS}


async def test_an_input_that_is_too_costly_to_check_is_refused_and_the_resident_lives(make_world):
    world = make_world(limits={"checkTime": "100ms"})
    await world.contract("echo", echo, context=ENDLESS_INPUT)
    await world.start("echo", **RESIDENT)
    refused = await world.ask("echo", 1)
    assert outcome(refused) == ("Failed", "InvalidInput")
    assert 'spec.context.inputSchema of contract "echo" takes more than 0.1s' in refused.message
    assert (await world.ask("echo", "text")).result == "text"


async def test_an_answer_that_is_too_costly_to_check_goes_back(make_world):
    async def learner(ctx, input):
        return ctx.feedback or 1

    world = make_world(limits={"checkTime": "100ms"})
    await world.contract("learner", learner, output={"schema": costly.ENDLESS_FOR_INTEGERS})
    assert 'spec.output.schema of contract "learner" takes more than' in (await world.start("learner")).result


async def test_the_store_serves_others_and_keeps_nothing_of_a_change_that_waits_for_its_check(make_world):
    world = make_world(limits={"checkTime": "100s"})
    await world.contract("endless", echo, context=ENDLESS_INPUT)
    await world.contract("echo", echo, context={"inputSchema": {"type": "integer"}})
    seen = processes.ObservedProcess(NAMESPACE, "endless", "uid", 1, ProcessSpec(contract="endless", input=1))
    waiting = asyncio.create_task(world.kernel.run(processes.observe, seen))
    assert (await world.start("echo", input=1)).result == 1
    assert not waiting.done()
    assert [process.name for process in await world.find(Process)] == ["echo"]
    waiting.cancel()


async def test_a_mailbox_full_of_bad_inputs_is_judged_in_a_few_tries(world):
    await world.contract("stuck", stuck, context={"inputSchema": {"type": "string"}})
    await world.start("stuck", **RESIDENT)
    first, *bad, last = await world.send("stuck", "first", *range(100), "last")
    tries = []

    def withdraw(work):
        tries.append(work)
        messages.withdraw(work, first)

    await world.kernel.run(withdraw)
    await world.catch_up()
    assert len(tries) <= 8  # four, each of which PostgreSQL may start twice
    assert {(await world.message(id)).reason for id in bad} == {"InvalidInput"}
    assert (await world.message(last)).phase == "Running"

import pytest

from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.ledger import budget_scopes
from procfab.kernel.maintenance import retention
from procfab.kernel.observe import contracts
from procfab.model.records import Request
from procfab_worker import ChildFailed, Deadlock
from tests.support.handlers import count, echo, nap, outcome
from tests.support.world import NAMESPACE, RESIDENT

MAY_ASK = {"specialists": ["a", "b"]}


async def relay(ctx, path):
    """Asks the first on the path to relay to the rest."""
    return [ctx.name, ctx.sender, *(await ctx.ask(path[0], path[1:]) if path else ())]


@pytest.fixture
async def office(world):
    await world.contract("relay", relay, capabilities=MAY_ASK)
    for name in "ab":
        await world.start(name, "relay", type="Specialist")
    return world


async def test_a_specialist_answers_knows_who_asked_and_the_asker_pays(office):
    status = await office.start("user", "relay", input=["a", "b"])
    assert (status.result, status.usage.turns) == (["user", None, "a", "user", "b", "a"], 3)
    assert (await office.status("a")).phase == "Idle"


@pytest.mark.parametrize("path", [["a", "a"], ["a", "b", "a"]])
async def test_an_ask_that_closes_a_cycle_fails_and_the_specialists_live_on(office, path):
    assert outcome(await office.start("user", "relay", input=path)) == ("Failed", "Deadlock")
    assert (await office.start("again", "relay", input=["a", "b"])).phase == "Succeeded"


async def test_two_specialists_that_ask_each_other_at_once_lose_one_ask(office):
    async def peer(ctx, other):
        await ctx.sleep("1m" if other else 0)
        try:
            return await ctx.ask(other) if other else "answered"
        except Deadlock:
            return "deadlock"

    await office.contract("relay", peer, capabilities=MAY_ASK)
    ids = [await office.send("a", "b"), await office.send("b", "a")]
    await office.wait("1m")
    assert sorted([(await office.message(id)).result for id in ids]) == ["answered", "deadlock"]


@pytest.mark.parametrize("pause", [0, "5m"], ids=["the ask closes it", "the wait closes it"])
async def test_a_cycle_through_a_child_is_found(office, pause):
    async def delegate(ctx, input):
        child = await ctx.spawn("relay", ["a"])
        await ctx.sleep(pause)
        return (await ctx.gather([child]))[0].reason

    await office.contract("delegate", delegate, delegates=["relay"])
    await office.start("a", "delegate", type="Specialist")
    message = await office.send("a", None)
    await office.wait("5m")
    assert (await office.message(message)).result == "Deadlock"


@pytest.mark.parametrize(
    ("ahead", "reasons"),
    [
        (["relay", "relay"], ["Completed", "Deadlock"]),
        (["relay", "nap"], ["Completed", "Completed"]),
    ],
    ids=["every place is held by an asker", "one place will come free"],
)
async def test_a_cycle_through_the_queue_for_max_parallel_is_found(office, ahead, reasons):
    async def delegate(ctx, input):
        if not input:
            return []
        for contract in input:
            await ctx.spawn(contract, ["a"] if contract == "relay" else "1m")
        await (await ctx.spawn("nap", "1m")).result()
        ctx.set_alarm("1m", None)
        return None

    def on_alarm(ctx, alarm):
        return "done"

    await office.contract("nap", nap)
    await office.contract("delegate", delegate, on_alarm, delegates=["relay", "nap"], constraints={"maxParallel": 2})
    await office.start("a", "delegate", type="Specialist")
    message = await office.send("a", ahead)
    await office.wait("5m")
    assert (await office.message(message)).result == "done"
    assert sorted(child.cause.reason for child in (await office.children("a"))[:2]) == reasons


async def test_an_ask_is_withdrawn_when_its_asker_ends(world):
    await world.contract("count", count)
    await world.contract("ask", lambda ctx, input: ctx.ask("a", input), capabilities=MAY_ASK)
    await world.start("a", "count", type="Specialist")
    await world.start("first", "ask", input="hang")
    await world.start("second", "ask", input="x")
    await world.delete("first")
    assert (await world.status("second")).result == ["x"]


async def test_an_asker_hears_that_its_specialist_has_gone(world):
    async def ask(ctx, input):
        with pytest.raises(ChildFailed) as failure:
            await ctx.ask("a", "hang")
        return failure.value.reason

    await world.contract("count", count)
    await world.contract("ask", ask, capabilities=MAY_ASK)
    await world.start("a", "count", type="Specialist")
    await world.start("ask")
    await world.delete("a")
    assert (await world.status("ask")).result == "ProcessEnded"


@pytest.mark.parametrize(("target", "words"), [("c", "capabilities.specialists"), ("b", "of type Specialist")])
async def test_only_a_granted_specialist_can_be_asked(office, target, words):
    await office.start("b", "relay", **RESIDENT)
    await office.start("c", "relay", type="Specialist")
    status = await office.start("user", "relay", input=[target])
    assert outcome(status) == ("Failed", "Denied")
    assert words in status.message


async def test_a_cycle_through_the_async_hook_of_a_child_is_found(office):
    async def delegate(ctx, input):
        return await (await ctx.spawn("hooked")).result()

    await office.contract("hook", lambda ctx, input: ctx.ask("a"), capabilities=MAY_ASK)
    await office.contract("hooked", echo, hooks={"endRequest": [{"contract": "hook", "async": True}]})
    await office.contract("delegate", delegate, delegates=["hooked"])
    await office.start("a", "delegate", type="Specialist")
    assert (await office.ask("a")).phase == "Succeeded"


async def start_a_cycle(office, first, *handlers, **spec):
    """`b` asks `a`, whose `first` turn leaves that request open. A later turn of `a` then asks `b`."""

    async def on_input(ctx, input):
        if input != "ask b":
            return await first(ctx)
        with pytest.raises(Deadlock):
            await ctx.ask("b", [])
        return "deadlock"

    await office.contract("nap", nap)
    await office.contract("a", on_input, *handlers, capabilities=MAY_ASK | {"delegates": [{"contract": "nap"}]}, **spec)
    await office.start("a", type="Specialist")
    messages = [await office.send("b", ["a"]), await office.send("a", "ask b")]
    await office.wait("5m")
    return [(await office.message(id)).phase for id in messages]


@pytest.mark.parametrize("awaited", ["alarm", "child"])
async def test_a_cycle_through_a_request_that_is_between_turns_is_found(office, awaited):
    async def first(ctx):
        ctx.set_alarm("1m", None) if awaited == "alarm" else await ctx.spawn("nap", "1m")

    def on_alarm(ctx, alarm):
        return []

    def on_child_exit(ctx, exit):
        return []

    assert await start_a_cycle(office, first, on_alarm, on_child_exit) == ["Succeeded"] * 2


async def test_a_cycle_that_a_revision_closes_is_found(office):
    async def first(ctx):
        return [ctx.feedback]

    async def judge(ctx, case):
        await ctx.sleep("1m")
        return {"verdict": "revise" if case["result"] == [None] else "approve"}

    await office.contract("judge", judge)
    assert await start_a_cycle(office, first, success={"review": {"contract": "judge"}}) == ["Succeeded"] * 2


async def test_the_hook_of_an_ask_can_spend_after_the_askers_contract_has_gone(office):
    await office.contract("hook", lambda ctx, input: ctx.sleep("1h"))
    await office.contract("hooked", echo, hooks={"endRequest": [{"contract": "hook", "async": True}]})
    await office.start("a", "hooked", type="Specialist")
    await office.contract("user", lambda ctx, input: ctx.ask("a"), capabilities=MAY_ASK)
    await office.start("user")
    await office.kernel.run(contracts.observe, NAMESPACE, "user", None)
    await retention.purge(office.kernel)
    (request,) = await office.find(Request, finished_at=None)
    restarted = Kernel(office.store, office.kernel.settings, office.kernel.clock)
    found = await restarted.run(lambda work: budget_scopes.for_models(work, work.request(request.id)))
    assert len({scope.payer for scope in found}) == 3

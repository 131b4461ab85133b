"""No transaction grows with a tenant's data, or with how much else there is. Each case runs at two sizes."""

import asyncio

import pytest

from procfab.kernel.calls import tool_calls
from procfab.kernel.commands import decisions
from procfab.kernel.engine import advance
from procfab.kernel.lifecycle import children, endings, requests
from procfab.kernel.maintenance import retention, timers
from procfab.kernel.observe import contracts, processes
from procfab.kernel.pods import identity, pods
from procfab.kernel.query import reports
from procfab.model.process import ProcessSpec
from procfab.model.reasons import Cause
from procfab.model.records import Call, Entry, Payload, Pod, Process, Request, Role
from procfab.model.refusals import AlreadyDecided
from procfab.store import queries
from procfab.store.filters import SET
from tests.support.costs import costs
from tests.support.databases import SqliteDatabase
from tests.support.handlers import echo, nap, outcome, stuck
from tests.support.world import NAMESPACE, RESIDENT

BOUND = 2 * advance.MAX_COST


async def work_off(world):
    while await world.kernel.run(timers.advance_some, NAMESPACE):
        pass


async def with_children(world, name, count, *, as_chain=False):
    """Children that have no objects yet, and so no pods."""
    await world.contract("parent", stuck)
    await world.start(name, "parent")
    request = children.first_request(await world.process(name))

    def spawn(work, request):
        parent = work.request(request)
        parent.version = work.request(parent.root).version
        return children.first_request(children.create(work, parent, Role.CHILD, ProcessSpec(contract="parent"), b"0"))

    for _ in range(count):
        child = await world.kernel.run(spawn, request)
        request = child if as_chain else request


def assert_in_proportion(small, large):
    """Ten times the work, in transactions that are no larger."""
    assert sum(each.statements for each in large) <= 11 * sum(each.statements for each in small)
    assert max(each.cost for each in large) <= BOUND


@pytest.mark.parametrize("as_chain", [False, True], ids=["wide", "deep"])
async def test_a_tree_ends_in_batches_and_without_recursion(world, as_chain):
    measured = []
    for size in (40, 400):
        await with_children(world, name := f"root{size}", size, as_chain=as_chain)
        with costs(world) as found:
            await world.kernel.run(processes.observe_absence, NAMESPACE, name)
            assert not await world.find(Process, root_name=name, finished_at=None, ending=None)
            await work_off(world)
        measured.append(found)
        assert [child.cause.reason for child in await world.find(Process, root_name=name)] == ["ParentEnded"] * size
    assert_in_proportion(*measured)


async def test_below_an_ended_process_no_pod_is_heard_and_nothing_is_forgotten_early(world, monkeypatch):
    async def descend(ctx, depth):
        await (ctx.spawn("descend", depth - 1) if depth else stuck(ctx, depth))

    await world.contract("descend", descend, delegates=["descend"])
    await world.start("root", "descend", input=3)
    callers = [pod.caller for pod in world.pods.values()]
    monkeypatch.setattr(advance, "MAX_COST", 0)
    await world.kernel.run(processes.observe_absence, NAMESPACE, "root")
    await retention.purge(world.kernel)

    assert len(await world.find(Process, finished_at=None)) == 3
    for caller in callers:
        with pytest.raises(identity.Fenced):
            await world.kernel.run(identity.identify, caller)
    monkeypatch.undo()
    await world.catch_up()
    assert not await world.find(Process, finished_at=None)


async def test_a_full_mailbox_ends_in_batches(world):
    await world.contract("stuck", stuck)
    measured = []
    for size in (40, 400):
        await world.start(name := f"chat{size}", "stuck", **RESIDENT)
        ids = await world.send(name, *range(size))
        with costs(world) as found:
            await world.kernel.run(processes.observe_absence, NAMESPACE, name)
            await work_off(world)
        measured.append(found)
        assert outcome(await world.message(ids[-1])) == ("Failed", "ProcessEnded")
    assert not await world.find(Request, finished_at=None)
    assert_in_proportion(*measured)


async def test_an_edit_of_a_contract_reaches_its_processes_in_batches(world):
    measured = []
    for size in (30, 300):
        await with_children(world, f"root{size}", size - 30 * bool(measured))
        version = (await world.kernel.run(lambda work: work.version(work.tx.first(Pod).version))).model_copy(
            update={"documents": {"edition": str(size)}}
        )
        with costs(world) as found:
            await world.kernel.run(contracts.observe, NAMESPACE, "parent", version)
            await work_off(world)
        measured.append(found)
        assert len({request.version for request in await world.find(Request, started_at=None)}) == 1
        for process in await world.find(Process, uid=None):  # or the next step would start a pod for each
            await world.kernel.run(lambda work, id=process.id: setattr(work.process(id), "deleted", True))
    assert_in_proportion(*measured)


async def by_hand(world, name, contract, **spec):
    """A worker that the test plays. Returns a function that makes its calls."""
    spec = ProcessSpec(contract=contract, **spec)
    process = await world.kernel.run(processes.observe, processes.ObservedProcess(NAMESPACE, name, name, 1, spec))
    (pod,) = await world.find(Pod, process=process.id)
    await world.kernel.run(pods.record_creation, pod.id, "uid")
    await world.kernel.run(pods.record_rights, pod.id)
    caller = identity.PodIdentity(NAMESPACE, pod.name, "uid")
    await world.call(caller, "hello", {})
    return lambda name, **body: world.call(caller, name, body)


def effect(kind, key="k", **args):
    return {"key": key, "kind": kind, "args": args}


async def test_a_deadlock_check_does_not_look_at_the_asks_of_others(world):
    await world.contract("stuck", stuck, capabilities={"specialists": ["busy"]})
    await world.start("busy", "stuck", type="Specialist")
    measured = []
    for size in (10, 100):
        crowd = await by_hand(world, f"crowd{size}", "stuck")
        asks = [effect("ask", str(n), specialist="busy") for n in range(size)]
        await crowd("effects", turn=(await crowd("next"))["turn"]["id"], after=0, effects=asks)
        other = await by_hand(world, f"other{size}", "stuck", type="Specialist", input=0)
        turn = (await other("next"))["turn"]["id"]
        with costs(world) as found:
            await other("effects", turn=turn, after=0, effects=[effect("ask", specialist="busy")])
        measured.append(found[0])
    assert measured[0] == measured[1]


async def test_a_turn_costs_the_same_however_many_requests_are_open(world):
    await world.contract("chat", stuck)
    call, measured = await by_hand(world, "chat", "chat", input=0, **RESIDENT), []
    id = (await world.process("chat")).id
    for number in range(100):
        turn = (await call("next"))["turn"]["id"]
        with costs(world) as found:
            await call("commit", turn=turn, alarms=[{"id": str(number), "after": 600}])
        measured.append(found[0])
        await world.kernel.run(lambda work: requests.open_request(work, work.process(id), Role.MESSAGE, b"0"))
    assert measured[9] == measured[99]
    world.now += 3600  # of all those requests, each still meets its deadline
    await world.kernel.run(lambda work: work.touch(work.process(id)))
    await work_off(world)
    assert len(await world.find(Request, finished_at=None)) == 1


async def test_a_gather_refers_to_its_childrens_results_and_sends_them_one_at_a_time(world):
    async def large(ctx, number):
        return f"{number}😀" + "x" * 2**20

    async def parent(ctx, count):
        exits = await ctx.gather([await ctx.spawn("large", number) for number in range(count)])
        await ctx.sleep("1h")  # and so is replayed
        return [(exit.result[:2], len(exit.result)) for exit in exits]

    await world.contract("large", large)
    await world.contract("parent", parent, delegates=["large"], constraints={"deadline": "2h"})
    with costs(world) as found:
        await world.start("parent", input=6)
        assert sum(entry.outcome_size or 0 for entry in await world.journal("parent")) < 1000
        await world.wait("1h")
    assert (await world.status("parent")).result == [[f"{number}😀", 2**20 + 2] for number in range(6)]
    assert max(each.cost for each in found) < 2 * 2**20 // 2**13
    assert world.kernel.memory.held == 0


async def test_a_gather_of_many_children_comes_in_order_over_several_pages(world):
    async def parent(ctx, count):
        child, other = await ctx.spawn("echo", 1), await ctx.spawn("echo", 2)
        return [exit.result for exit in await ctx.gather([child, other, other] * count)]

    await world.contract("echo", echo)
    await world.contract("parent", parent, delegates=["echo"])
    assert (await world.start("parent", input=32)).result == [1, 2, 2] * 32


async def test_large_values_are_forgotten_one_in_a_transaction(world):
    await world.contract("nap", nap, worker={"maxPods": 1})
    await world.start("chat", "nap", suspend=True, **RESIDENT)
    await world.send("chat", *["x" * 2**20] * 5)
    await world.delete("chat")
    await world.kernel.run(lambda work: work.tx.set_all(Request, {"message": None}))
    with costs(world) as found:
        await retention.purge(world.kernel)
    assert {payload.owner for payload in await world.find(Payload)} == {"versions"}
    assert max(each.cost for each in found) < 2 * 2**20 // 2**13


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize(("count", "size"), [(20, 2**20), (2000, 10)], ids=["large", "many"])
async def test_a_long_journal_is_dropped_and_forgotten_in_batches(world, once, count, size):
    await world.contract("stepper", stuck)
    call = await by_hand(world, "stepper", "stepper", input=0)
    turn = (await call("next"))["turn"]["id"]
    steps = [effect("step", str(n), name="s", once=once) | {"outcome": {"value": "x" * size}} for n in range(count)]
    for start in range(0, count, count // 20):
        await call("effects", turn=turn, after=count, effects=steps[start : start + count // 20])
    with costs(world) as found:
        await call("commit", turn=turn, answer=1)
        await work_off(world)
        assert (await world.process("stepper")).phase == "Succeeded"
        assert not await world.kernel.run(lambda work: work.tx.exists(Entry, outcome=SET))
        await world.kernel.run(lambda work: work.tx.remove_all(Pod))
        await world.kernel.run(processes.observe_absence, NAMESPACE, "stepper")
        await retention.purge(world.kernel)
    assert not await world.find(Entry)
    assert max(each.cost for each in found) <= BOUND
    assert sum(each.cost for each in found) > BOUND


async def test_a_page_of_decisions_reads_only_its_own(world):
    async def asker(ctx, count):
        await asyncio.gather(*(ctx.escalate(f"May I {number}?") for number in range(count)))

    await world.contract("asker", asker)
    measured = []
    for size in (9, 90):
        await world.start(f"asker{size}", "asker", input=size)
        with costs(world) as found:
            await world.kernel.run(reports.open_decisions, NAMESPACE, None, (0, ""), 5)
        measured += found
    assert measured[0] == measured[1]


def test_the_next_open_request_is_found_without_passing_over_the_history(tmp_path):
    asyncio.run(SqliteDatabase(tmp_path).open().close())
    query = "SELECT id FROM requests WHERE process = 'p' AND finished_at IS NULL ORDER BY position LIMIT 1"
    assert "requests_open_in_order" in SqliteDatabase(tmp_path).sql(f"EXPLAIN QUERY PLAN {query}")


async def test_a_process_that_has_ended_makes_no_tool_call_while_its_requests_are_being_ended(world, monkeypatch):
    await world.contract("chat", stuck, capabilities={"tools": [{"server": "kit", "allow": ["a"], "approve": ["b"]}]})
    call = await by_hand(world, "chat", "chat", input=0, **RESIDENT)
    await call("commit", turn=(await call("next"))["turn"]["id"], alarms=[{"id": "later", "after": 600}])
    id = (await world.process("chat")).id
    await world.kernel.run(lambda work: requests.open_request(work, work.process(id), Role.MESSAGE, b"0"))
    tools = [effect("tool", name, server="kit", tool=name) for name in "ab"]
    await call("effects", turn=(await call("next"))["turn"]["id"], after=0, effects=tools)
    monkeypatch.setattr(advance, "MAX_COST", 0)
    await world.kernel.run(lambda work: endings.end_process(work, work.process(id), Cause("Requested", "")))

    (due,) = await world.find(Call, awaits_approval=False)
    assert await world.kernel.run(tool_calls.claim, due.id) is None
    with pytest.raises(AlreadyDecided, match="has ended"):
        await world.kernel.run(decisions.decide, NAMESPACE, "chat", "someone", approve=True)


async def test_a_filter_that_looks_at_another_table_sees_its_changes(world):
    await with_children(world, "root", 1)

    def before_and_after(work):
        def find():
            return len(work.tx.find(Request, id=queries.WITHOUT_LIVING_CHILDREN))

        before, work.tx.first(Process, role=Role.CHILD).finished_at = find(), work.now
        return before, find()

    assert await world.kernel.run(before_and_after) == (1, 2)

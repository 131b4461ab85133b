import asyncio

import pytest

from procfab.kernel.calls import tool_calls
from procfab.kernel.commands import decisions
from procfab.kernel.txn.domain_events import ToolCallDue
from procfab.model.records import Call
from procfab.model.refusals import AlreadyDecided, NotAPerson, NotFound
from procfab.model.values import BadValue
from procfab_worker import Denied
from tests.support.handlers import echo, outcome, stuck
from tests.support.world import NAMESPACE


async def pending(world):
    return await world.decisions()


async def decide(world, name, approve=True, user="on-call", **more):
    await world.kernel.run(decisions.decide, NAMESPACE, name, user, approve=approve, **more)
    await world.catch_up()
    return await world.status(name)


async def ask(ctx, options):
    try:
        return await ctx.escalate("Which?", options=options)
    except Denied as denial:
        return str(denial)


async def test_a_question_costs_no_pod_and_no_time_up_the_tree(world):
    async def parent(ctx, input):
        return await (await ctx.spawn("ask", ["red", "blue"])).result()

    await world.contract("ask", ask)
    await world.contract("parent", parent, delegates=["ask"], constraints={"deadline": "1m"})
    await world.start("parent")
    assert not world.pods
    await world.wait("23h")
    (question,) = await pending(world)
    assert question["subject"] == {"question": "Which?", "options": ["red", "blue"]}
    assert outcome(await world.status(question["process"])) == ("Hibernating", "AwaitingDecision")
    with pytest.raises(BadValue, match="one of"):
        await decide(world, question["process"], answer="green")
    await decide(world, question["process"], answer="blue")
    assert ((await world.status("parent")).result, await pending(world)) == ("blue", [])
    assert any("approved by on-call" in entry.detail for entry in await world.journal(question["process"]))


async def test_a_second_decision_is_refused_and_says_who_decided(world):
    await world.contract("ask", ask)
    await world.start("ask")
    assert (
        await decide(world, "ask", False, reason="too risky")
    ).result == "the question was denied by on-call: too risky"
    with pytest.raises(AlreadyDecided, match="denied by on-call"):
        await decide(world, "ask", user="latecomer")
    with pytest.raises(NotFound):
        await decide(world, "nobody")


async def test_expiry_denies_even_before_the_kernel_has_looked(world):
    await world.contract("ask", ask, failure={"decisionTimeout": "1h"})
    await world.start("ask")
    world.now += 3600
    with pytest.raises(AlreadyDecided, match="expiry"):
        await decide(world, "ask")
    await world.wait("0s")
    assert "denied by expiry" in (await world.status("ask")).result


async def test_no_worker_can_decide(world):
    await world.contract("ask", ask)
    await world.contract("stuck", stuck)
    await world.start("ask")
    worker = f"system:serviceaccount:{NAMESPACE}:{(await world.start('stuck')).pod}"
    with pytest.raises(NotAPerson):
        await decide(world, "ask", user=worker)


async def test_a_question_goes_with_its_process(world):
    await world.contract("ask", ask)
    await world.start("ask")
    await world.edit("ask", terminate=True)
    assert await pending(world) == []
    with pytest.raises(AlreadyDecided, match="withdrawn"):
        await decide(world, "ask")


@pytest.mark.parametrize(("approve", "heard"), [(True, "Completed"), (False, "Denied")])
async def test_a_delegate_gets_no_pod_before_its_input_is_approved(world, approve, heard):
    async def parent(ctx, input):
        return (await ctx.gather([await ctx.spawn("echo", {"replicas": 2**70})]))[0].reason

    told = []
    await world.contract("echo", echo)
    await world.contract("page", lambda ctx, input: told.append(input))
    grant = {"delegates": [{"contract": "echo", "approve": True}]}
    await world.contract("parent", parent, capabilities=grant, hooks={"decision": [{"contract": "page"}]})
    await world.start("parent")
    await world.wait("5h")
    (question,) = await pending(world)
    assert (told, question["subject"]["input"]) == ([question], {"replicas": 2**70})
    assert outcome(await world.status(question["process"])) == ("Pending", "AwaitingDecision")
    assert (world.pods_started, world.pods) == (2, {})
    await decide(world, question["process"], approve)
    assert (await world.status("parent")).result == heard


async def test_each_call_to_a_guarded_tool_needs_its_own_approval(world):
    async def file(ctx, input):
        first = await ctx.call_tool("git", "create_issue", {"title": "Hi"}, background_after="5s")
        with pytest.raises(Denied, match="denied by on-call"):
            await ctx.call_tool("git", "create_issue", {"title": "Hi"})
        return first.text

    due = []
    world.kernel.commit_listeners.append(
        lambda changes: due.extend(f.call for f in changes.domain_events if isinstance(f, ToolCallDue))
    )
    await world.contract(
        "file", file, capabilities={"tools": [{"server": "git", "allow": ["*"], "approve": ["create_*"]}]}
    )
    await world.start("file")
    await world.wait("5h")
    (call,) = await world.find(Call)
    assert (due, await world.kernel.run(tool_calls.claim, call.id)) == ([], None)
    assert (await pending(world))[0]["subject"]["arguments"] == {"title": "Hi"}
    await decide(world, "file")
    assert (await world.kernel.run(tool_calls.claim, due[0])).arguments == b'{"title":"Hi"}'
    result = tool_calls.Result(b'{"content":[{"type":"text","text":"filed"}]}', is_error=False)
    await world.kernel.run(tool_calls.finish, call.id, result)
    await world.catch_up()
    assert ((await decide(world, "file", False)).result, due) == ("filed", [call.id])


async def test_a_person_can_have_a_failure_tried_again_or_let_it_stand(world):
    async def locked(ctx, input):
        assert ctx.feedback == "The key is under the mat.", "locked"
        return "in"

    await world.contract("locked", locked, failure={"escalate": True})
    await world.start("a", "locked")
    await world.start("b", "locked")
    assert "locked" in (await pending(world))[0]["subject"]["attempts"][0]["message"]
    assert (await decide(world, "a", answer="The key is under the mat.")).result == "in"
    status = await decide(world, "b", False)
    assert outcome(status) == ("Failed", "WorkerError")
    assert "denied by on-call" in status.message


@pytest.fixture
async def short_of_children(world):
    async def spread(ctx, count):
        return len(await ctx.gather([await ctx.spawn("echo", n) for n in range(count)]))

    await world.contract("echo", echo)
    limits = {"budget": {"children": 2}, "deadline": "1m"}
    await world.contract("spread", spread, delegates=["echo"], constraints=limits, failure={"onBudget": "Escalate"})
    assert outcome(await world.start("spread", input=5)) == ("Hibernating", "AwaitingDecision")
    await world.wait("5h")
    assert not world.pods
    return world


async def test_a_budget_can_be_extended_by_as_much_again_or_by_an_amount(short_of_children):
    world = short_of_children
    assert (await decide(world, "spread")).limits.children == 4
    with pytest.raises(BadValue, match="what to add"):
        await decide(world, "spread", answer="lots")
    status = await decide(world, "spread", answer={"children": 1})
    assert (status.result, status.usage.children, status.attempts) == (5, 5, 1)


async def test_a_refused_extension_terminates(short_of_children):
    assert outcome(await decide(short_of_children, "spread", False)) == ("Terminated", "BudgetExceeded")


async def test_children_that_run_out_of_their_parents_budget_share_one_question_and_the_hook_still_runs(world):
    async def spread(ctx, input):
        return [exit.reason for exit in await ctx.gather([await ctx.spawn("echo") for _ in range(3)])]

    told = []
    await world.contract("echo", echo)
    await world.contract("page", lambda ctx, input: told.append(input["kind"]))
    await world.contract(
        "spread",
        spread,
        delegates=["echo"],
        constraints={"budget": {"turns": 1}},
        failure={"onBudget": "Escalate"},
        hooks={"decision": [{"contract": "page"}]},
    )
    await world.start("spread")
    assert ([question["process"] for question in await pending(world)], told) == (["spread"], ["budget"])
    assert (await decide(world, "spread", answer={"turns": 3})).result == ["Completed"] * 3


async def test_an_extension_that_nothing_needs_any_more_is_not_asked_for(world):
    async def parent(ctx, input):
        await ctx.gather([await ctx.spawn("echo")], timeout="1m")
        await ctx.sleep("1d")

    await world.contract("echo", echo)
    limits = {"budget": {"turns": 1}, "deadline": "10m"}
    await world.contract("parent", parent, delegates=["echo"], constraints=limits, failure={"onBudget": "Escalate"})
    assert (await world.start("parent")).reason == "AwaitingDecision"
    await world.wait("1m")
    assert await pending(world) == []
    await world.wait("10m")
    assert (await world.status("parent")).reason == "DeadlineExceeded"


async def test_a_question_that_never_expires_can_be_listed(world):
    await world.contract("ask", ask, failure={"decisionTimeout": "999999d" * 4})
    await world.start("ask")
    assert (await pending(world))[0]["expiresAt"] == "9999-12-31T23:59:59Z"


async def test_a_process_can_have_only_so_many_questions_open(world):
    async def nag(ctx, input):
        await asyncio.gather(*(ctx.escalate(f"May I {n}?") for n in range(101)))

    await world.contract("nag", nag)
    assert "100 decisions are waiting" in (await world.start("nag")).message

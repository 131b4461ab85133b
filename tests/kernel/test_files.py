"""Who may read a file, and how long it stays."""

import pytest

from procfab.model.records import File, FileHold, FileUsage
from procfab_worker import Denied
from tests.support.files import left_after_sweeping, serving_files
from tests.support.world import RESIDENT, hang


@pytest.fixture
async def world(make_world, tmp_path):
    world = make_world(files={"path": tmp_path, "size": "1Mi"})
    async with serving_files(world, tmp_path):
        yield world


async def text_of(ctx, reference):
    try:
        return (await ctx.get_file(reference)).read_text()
    except Denied:
        return "denied"


async def make(ctx, input):
    return await ctx.put_file(input.encode(), "note.txt")


async def read(ctx, input):
    return await text_of(ctx, input)


async def shout(ctx, input):
    return await ctx.put_file((await text_of(ctx, input)).upper().encode())


async def test_a_file_goes_to_a_child_or_a_specialist_and_another_comes_back(world):
    async def parent(ctx, input):
        mine = await ctx.put_file(b"hello")
        answers = [await (await ctx.spawn("shout", mine)).result(), await ctx.ask("shout", mine)]
        return [await text_of(ctx, each) for each in answers]

    await world.contract("shout", shout)
    await world.start("shout", type="Specialist")
    await world.contract(
        "parent", parent, capabilities={"delegates": [{"contract": "shout"}], "specialists": ["shout"]}
    )
    assert (await world.start("parent")).result == ["HELLO", "HELLO"]


async def test_a_reference_from_someone_who_cannot_read_it_is_plain_json(world):
    async def forward(ctx, input):
        await ctx.put_file(b"its own")
        return [input, await text_of(ctx, input), await (await ctx.spawn("read", input)).result()]

    await world.contract("make", make)
    await world.contract("read", read)
    await world.contract("forward", forward, delegates=["read"])
    reference = (await world.start("make", input="secret")).result

    assert (await world.start("forward", input=reference)).result == [reference, "denied", "denied"]


async def test_a_reviewer_and_hooks_read_the_answer(world):
    seen = []

    async def judge(ctx, input):
        seen.append(await text_of(ctx, input["result"]))
        return {"verdict": "approve"}

    await world.contract("judge", judge)
    hooks = {"endRequest": [{"contract": "judge"}, {"contract": "judge", "async": True}]}
    await world.contract("make", make, success={"review": {"contract": "judge"}}, hooks=hooks)

    assert (await world.start("make", input="patch")).phase == "Succeeded"
    assert seen == ["patch"] * 3


async def test_a_recovery_answers_with_a_file_and_a_child_wakes_its_parent_with_one(world):
    async def mend(ctx, input):
        return {"action": "resolve", "result": await ctx.put_file(b"mended")}

    async def child(ctx, input):
        await ctx.wake_parent(await ctx.put_file(b"progress"))
        raise ValueError

    async def parent(ctx, input):
        ctx.state["got"] = await text_of(ctx, await (await ctx.spawn("child")).result())

    async def on_alarm(ctx, alarm):
        return [ctx.state["got"], await text_of(ctx, alarm.message)]

    await world.contract("mend", mend)
    await world.contract("child", child, failure={"recovery": {"contract": "mend"}})
    await world.contract("parent", parent, on_alarm, delegates=["child"])
    assert (await world.start("parent")).result == ["mended", "progress"]


async def test_a_replay_stores_nothing_again_and_fetches_into_the_new_pod(world):
    runs = []

    async def worker(ctx, input):
        reference = await ctx.put_file(b"once" if not runs else b"twice")
        runs.append(await ctx.get_file(reference))
        if len(runs) == 1:
            await hang()
        return runs[-1].read_text()

    await world.contract("worker", worker)
    await world.start("worker")
    await world.lose_pod("worker")

    assert (await world.status("worker")).result == "once" and runs[0] != runs[1]
    assert await left_after_sweeping(world) == [b"once"]


async def test_a_retry_carries_over_the_files_of_children_and_steps(world):
    tries = []

    async def parent(ctx, input):
        made = await (await ctx.spawn("make", "of a child")).result()
        kept = await ctx.step("once", lambda: ctx.put_file(b"of a step"), idempotent=False)
        tries.append(1)
        assert len(tries) > 1
        return [await text_of(ctx, each) for each in (made, kept)]

    await world.contract("make", make)
    await world.contract("parent", parent, delegates=["make"])
    await world.start("parent")

    assert (await world.retry("parent", "again")).result == ["of a child", "of a step"]
    await world.delete("parent")
    assert await left_after_sweeping(world) == [b"of a child", b"of a step"]


async def test_it_goes_with_the_last_record_that_holds_it(world):
    async def keeper(ctx, input):
        if input == "forget":
            return ctx.state.pop("kept")
        if input:
            reference = await ctx.put_file(input.encode())
            ctx.state |= {"kept": reference} if input == "state" else {}
            input == "alarm" and ctx.set_alarm("30d", reference)
        return "ok"

    async def on_alarm(ctx, alarm):
        ctx.state["rang"] = await text_of(ctx, alarm.message)
        return ctx.state["rang"]

    async def tell(*inputs):
        for input in inputs:
            await world.withdraw(await world.send("keeper", input))

    async def left_after(duration):
        await world.wait(duration)
        await tell(None)
        return await left_after_sweeping(world)

    await world.contract("keeper", keeper, on_alarm)
    await world.start("keeper", **RESIDENT)
    await tell("state", "alarm", "unused")
    assert await left_after("6d") == [b"alarm", b"state", b"unused"]
    assert await left_after("2d") == [b"alarm", b"state"]
    await tell("forget")
    assert await left_after("1d") == [b"alarm", b"state"]
    assert await left_after("22d") == [b"alarm"]
    await world.delete("keeper")
    assert await left_after_sweeping(world) == []
    assert [await world.find(kind) for kind in (File, FileHold)] == [[], []]
    assert [usage.size for usage in await world.find(FileUsage)] == [0]


@pytest.mark.parametrize(("quota", "fits", "words"), [("1000", 1000, 'AgentQuota "team"'), (None, 2**20, "files.s3")])
async def test_it_is_refused_past_a_quota_or_its_volume(world, quota, fits, words):
    async def fill(ctx, sizes):
        for size in sizes:
            await ctx.put_file(bytes(size))
        return "ok"

    await world.limit(**{"storage": quota} if quota else {})
    await world.contract("fill", fill)
    status = await world.start("fill", input=[fits - 1, 1, 1])

    assert status.reason == "Denied" and words in status.message
    assert list(map(len, await left_after_sweeping(world))) == [1, fits - 1]
    assert (await world.start("next", "fill", input=[])).reason == ("QuotaExceeded" if quota else "Completed")


async def test_a_value_holds_only_so_many_references(world):
    async def many(ctx, count):
        return [await ctx.put_file(b"")] * count

    await world.contract("many", many)
    assert (await world.start("most", "many", input=2000)).phase == "Succeeded"
    assert "more than 2,000 files" in (await world.start("more", "many", input=2001)).message

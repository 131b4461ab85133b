import pytest

from procfab.kernel.observe.restore_check import StatusRevision
from tests.support.handlers import count, echo, outcome, stuck
from tests.support.world import RESIDENT


async def test_a_recreated_name_is_a_new_process(world):
    await world.contract("count", count)
    await world.start("count", input="old", **RESIDENT)
    assert (await world.start("count", input="new", **RESIDENT)).result == ["new"]
    assert len(world.pods) == 1


async def test_seeing_an_object_again_or_an_older_form_of_it_changes_nothing(world):
    spec = {"contract": "stuck"}
    await world.contract("stuck", stuck)
    await world.observe("p", "uid", 1, spec)
    await world.observe("p", "uid", 2, spec | {"suspend": True})
    before = await world.process("p")
    await world.observe("p", "uid", 1, spec)
    assert (await world.process("p")).revision == before.revision
    assert (await world.status("p")).reason == "Suspended"


@pytest.mark.parametrize("is_final", [True, False])
async def test_what_another_store_began_is_never_run_again(world, is_final):
    await world.contract("echo", echo)
    await world.observe(
        "p", "uid", 1, {"contract": "echo"}, status_revision=StatusRevision(4, is_foreign=True, is_final=is_final)
    )
    assert (world.pods_started, (await world.process("p")).frozen) == (0, is_final)
    assert outcome(await world.status("p")) == ("Failed", "StateLost")


async def test_a_store_that_is_behind_the_status_gives_the_process_up(world):
    await world.contract("stuck", stuck)
    await world.observe("p", "uid", 1, {"contract": "stuck"})
    revision = (await world.process("p")).revision
    await world.observe("p", "uid", 1, {"contract": "stuck"}, status_revision=StatusRevision(revision))
    assert (await world.status("p")).phase == "Running"
    await world.observe("p", "uid", 1, {"contract": "stuck"}, status_revision=StatusRevision(revision + 1))
    assert (outcome(await world.status("p")), world.pods) == (("Failed", "StateLost"), {})

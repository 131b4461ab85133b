"""A process that the operator cannot handle fails, and takes nothing else with it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from pydantic import ValidationError

from procfab.kernel.engine import advance, poison
from procfab.kernel.maintenance import timers
from procfab.model.records import Pod, Process
from tests.support.handlers import nap, outcome
from tests.support.world import NAMESPACE


@pytest.fixture
async def family(world):
    async def parent(ctx, input):
        return [exit.reason for exit in await ctx.gather([await ctx.spawn("nap", 10) for _ in range(2)])]

    await world.contract("nap", nap)
    await world.contract("parent", parent, delegates=["nap"])
    await world.start("parent")
    return world


async def try_all_that_is_due(world, times):
    world.now += 10 + timers.LATE
    for _ in range(times):
        with suppress(ZeroDivisionError, ValidationError):
            await world.kernel.run(timers.advance_some, NAMESPACE)


async def test_a_process_whose_step_keeps_failing_fails_and_its_parent_hears(family, monkeypatch):
    bad, _ = await family.children("parent")
    take = advance.take_snapshot
    monkeypatch.setattr(advance, "take_snapshot", lambda work, each: 1 / 0 if each.id == bad.id else take(work, each))

    await try_all_that_is_due(family, poison.MAX_ERRORS - 1)
    assert not (await family.status(bad.name)).finished_at
    await try_all_that_is_due(family, 1)
    await family.catch_up()

    assert "met a ZeroDivisionError 5 times" in (await family.status(bad.name)).message
    assert (await family.status("parent")).result == ["OperatorError", "Completed"]


@pytest.mark.parametrize("damage", ["requests SET usage = 'x' WHERE process", "processes SET spec = 'x' WHERE id"])
async def test_one_that_cannot_even_be_ended_is_struck_off_with_its_pod(family, damage):
    bad, good = await family.children("parent")
    await family.kernel.run(lambda work: work.tx.query(f"UPDATE {damage} = ?", bad.id))

    await try_all_that_is_due(family, 2 * poison.MAX_ERRORS + 2)

    await family.kernel.run(lambda work: work.tx.set_all(Process, {"spec": bad.spec}, id=bad.id))
    (struck,) = await family.find(Process, id=bad.id)
    assert (struck.phase, struck.cause.reason, struck.wake_at) == ("Failed", "OperatorError", None)
    assert not await family.find(Pod, process=bad.id, fenced_at=None)
    await family.catch_up()
    assert outcome(await family.status(good.name)) == ("Succeeded", "Completed")
    assert (await family.process("parent")).children_active == 0


def test_errors_that_are_far_apart_or_not_defects_do_not_add_up():
    suspects = poison.Suspects()
    assert not any(suspects.judge("p", KeyError(), now) for now in range(0, 4000, 200))
    assert not any(suspects.judge("q", error, 0) for error in [poison.BadValue(), OSError()] * 9)


def killed_while_handling(file, process):
    program = f"Suspects(Path({str(file)!r})).enter({process!r}); os.kill(os.getpid(), 9)"
    imports = "import os; from pathlib import Path; from procfab.kernel.engine.poison import Suspects; "
    assert subprocess.run([sys.executable, "-c", imports + program], env=os.environ).returncode == -signal.SIGKILL


def test_the_name_of_the_process_under_way_outlives_a_kill(tmp_path):
    for _ in range(poison.MAX_CRASHES - 1):
        poison.Suspects(tmp_path / "file").enter("bad")
    killed_while_handling(tmp_path / "file", "bad")
    assert poison.Suspects(tmp_path / "file").culprit == "bad"


@pytest.mark.parametrize("history", ["aa", "aaba", "aa a", "   ", "aaa "])
def test_only_crashes_in_a_row_over_one_process_count(tmp_path, history):
    for process in history:
        poison.Suspects(tmp_path / "file").enter(process.strip())
    assert poison.Suspects(tmp_path / "file").culprit is None


@pytest.mark.parametrize("crashes", [poison.MAX_CRASHES, poison.MAX_CRASHES + 1])
async def test_the_next_start_fails_the_process_that_was_under_way(family, tmp_path, crashes):
    bad, good = await family.children("parent")
    for _ in range(crashes):
        poison.Suspects(tmp_path / "file").enter(bad.id)
    family.kernel.suspects = poison.Suspects(tmp_path / "file")

    await family.kernel.fail_culprit()
    await family.wait("10s")

    assert "died 3 times in a row" in (await family.status(bad.name)).message
    assert outcome(await family.status(good.name)) == ("Succeeded", "Completed")

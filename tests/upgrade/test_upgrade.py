"""Work that earlier releases left in flight goes on under this one. `save.py` made the samples."""

import json
from pathlib import Path

import pytest

from procfab.kernel import decisions
from procfab.kernel.meter import Meter, Refusal
from procfab.kernel.signals import Signals
from procfab.model.records import RECORDS
from procfab.model.spend import Tokens
from tests.support import world as worlds
from tests.support.databases import restore
from tests.support.models import caller_of
from tests.support.objects import objects_of
from tests.support.starting import compare
from tests.upgrade.save import NAMESPACE, quote

SAMPLES = sorted(Path(__file__).parent.glob("schema-*"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture
def saved(sample):
    return json.loads((sample / "objects.json").read_text())


@pytest.fixture
async def world(sample, saved, database, monkeypatch):
    monkeypatch.setattr(worlds, "NAMESPACE", NAMESPACE)
    await restore(database, (sample / "store.jsonl").read_bytes())
    world = worlds.World(database.open())
    world.now = saved["now"]
    await compare(world, saved["objects"])
    yield world
    await world.close()


def test_the_first_release_has_its_sample():
    assert json.loads((SAMPLES[0] / "store.jsonl").read_text().partition("\n")[0])["schema"] == 1


async def test_every_row_can_be_read_and_every_status_keeps_its_fields(world, saved):
    for record in RECORDS:
        await world.find(record)
    now = {obj["metadata"]["uid"]: obj["status"] for obj in await objects_of(world)}
    for obj in (each for each in saved["objects"] if "status" in each):
        kept = {key: value for key, value in obj["status"].items() if key not in ("message", "conditions")}
        assert kept.items() <= now[obj["metadata"]["uid"]].items()


async def test_work_in_flight_goes_on_and_repeats_nothing(world, saved):
    await world.kernel.run(decisions.decide, NAMESPACE, "asker", "on-call", approve=True, answer="blue")
    await world.wait("1h")
    boss, last_message = await world.status("boss"), saved["objects"][-1]["metadata"]["uid"]
    assert boss.result == {"drawn": "before the upgrade", "naps": ["0s", "1h", "1h"]}
    assert (boss.attempts, boss.usage.children, boss.usage.tokens, str(boss.usage.usd)) == (1, 3, 600, "0.0009")
    assert (await world.message(last_message)).result == ["a", "nap", "b", "c"]
    assert (await world.ask("alarmed", "report")).result == ["ring"]
    assert (await world.status("asker")).result == "blue"


async def test_what_was_spent_still_counts_against_the_daily_budget(world):
    await world.start("another", "boss", input=["1h"])
    meter, caller = Meter(world.kernel, Signals(world.kernel)), await caller_of(world, "another")
    async with meter.reserve(caller, quote(400)) as reservation:
        reservation.tokens = Tokens(input=200, output=200)
    with pytest.raises(Refusal, match="dailyBudget"):
        async with meter.reserve(caller, quote(2)):
            pass

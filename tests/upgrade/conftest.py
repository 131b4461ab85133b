import json

import pytest

from tests.support import world as worlds
from tests.support.databases import restore
from tests.support.starting import compare
from tests.upgrade.save import NAMESPACE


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

import pytest

from procfab_worker.gateway import client
from tests.agent.rig import Rig
from tests.agent.workspaces import Origin, Pods


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(client, "FIRST_BACKOFF_SECONDS", 0.005)


@pytest.fixture
async def rig(tmp_path):
    async with Rig.serving(tmp_path) as serving:
        yield serving


@pytest.fixture
def world(rig):
    return rig.world


@pytest.fixture(params=["gpt", "claude"])
def model(request):
    return request.param


@pytest.fixture
def pods(world, tmp_path):
    yield (pods := Pods(world, tmp_path))
    pods.close()


@pytest.fixture
def origin(tmp_path, monkeypatch):
    return Origin(tmp_path, monkeypatch)

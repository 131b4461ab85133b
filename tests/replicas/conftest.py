import pytest

from tests.support.databases import PostgresDatabase
from tests.support.replicas import Replicas
from tests.tools.conftest import admin, host, servers  # noqa: F401


@pytest.fixture
async def replicas(tmp_path):
    async with Replicas(PostgresDatabase(tmp_path)) as replicas:
        yield replicas


@pytest.fixture
def world(replicas):
    return replicas.world


@pytest.fixture
async def other(replicas):
    return await replicas.add()

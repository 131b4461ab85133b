import pytest


@pytest.fixture
async def store(database):
    store = database.open()
    yield store
    await store.close()

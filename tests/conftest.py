import pytest

from tests.support.databases import KINDS


@pytest.fixture(params=KINDS)
def make_database(request, tmp_path_factory):
    return lambda: KINDS[request.param](tmp_path_factory.mktemp("database"))


@pytest.fixture
def database(make_database):
    return make_database()

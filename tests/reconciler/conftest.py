"""The fixtures of `e2e/`, on a simulated cluster that each test has to itself."""

import pytest

pytest.register_assert_rewrite("tests.support.simulation")

from tests.support.simulation import Cluster, Namespace  # noqa: E402


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path, monkeypatch)
    try:
        cluster.release.install()
        cluster.release.start()
        yield cluster
        cluster.check()
    finally:
        cluster.close()


@pytest.fixture
def api(cluster):
    return cluster.api


@pytest.fixture
def ns(api):
    return Namespace(api)


@pytest.fixture
def release(cluster):
    return cluster.release

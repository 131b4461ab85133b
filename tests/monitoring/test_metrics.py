import shutil
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from procfab.kernel.commands.files import NewFile, begin
from procfab.kernel.engine.kernel import Kernel
from procfab.kube.cache import Cache
from procfab.model import kinds
from procfab.server.metrics import Metrics
from procfab.server.timing import TimedStore
from procfab.store.connection import StoreError
from tests.support.world import RESIDENT, hang

CLIENT = SimpleNamespace(calls={})
DUTIES = SimpleNamespace(is_leading=True, backlog=0, errors=0)


async def answers(ctx, input):
    return input or await hang()


def contract(name):
    return {"metadata": {"namespace": "team", "name": name, "uid": name, "resourceVersion": "1"}}


@pytest.fixture
def cache():
    cache = Cache()
    for name in ("a", "b"):
        cache.put(kinds.CONTRACT, contract(name))
    return cache


def restarted(world, cache):
    store = TimedStore(world.store)
    return Metrics(Kernel(store, world.kernel.settings), CLIENT, DUTIES, cache, store)


async def scrape(metrics, name="", **labels):
    families = text_string_to_metric_families((await metrics.render()).decode())
    samples = [sample for family in families for sample in family.samples]
    return [s.value for s in samples if name in ("", s.name) and labels.items() <= s.labels.items()]


async def test_gauges_are_right_after_a_restart_and_zero_for_an_unused_contract(world, cache):
    await world.contract("a", answers)
    await world.start("done", "a", input=1)
    await world.start("busy", "a", **RESIDENT)
    await world.send("busy", None, None, None)
    metrics = restarted(world, cache)
    for phase, count in [("Succeeded", 1), ("Running", 1), ("Pending", 0)]:
        assert await scrape(metrics, "procfab_processes", contract="a", phase=phase) == [count]
    assert await scrape(metrics, "procfab_worker_pods", contract="a", state="busy") == [1]
    assert await scrape(metrics, "procfab_mailbox_depth", contract="a") == [3]
    assert set(await scrape(metrics, contract="b")) == {0}


async def test_files_are_measured_by_namespace_beside_the_room_for_all(world, cache, tmp_path):
    for id, size in (("a", 300), ("b", 20)):
        await world.kernel.run(begin, NewFile(id, "other", id, size), None)
    metrics = restarted(world, cache)
    assert [await scrape(metrics, "procfab_file_bytes", namespace=name) for name in ("team", "other")] == [[0], [320]]
    assert await scrape(metrics, "procfab_file_capacity_bytes") == [shutil.disk_usage(tmp_path).total]


async def test_a_deleted_contracts_series_stay_to_be_scraped_and_then_go(world, cache):
    metrics = Metrics(world.kernel, CLIENT, DUTIES, cache, TimedStore(world.store))
    for name in ("a", "b"):
        await world.contract(name, answers)
        await world.start(name, input=1)
    await world.delete("a")
    cache.drop(kinds.CONTRACT, contract("a"))
    await world.wait("5m")
    assert await scrape(metrics, "procfab_requests_total", contract="a") == [1]
    await world.wait("5m")
    assert await scrape(metrics, contract="a") == []
    assert await scrape(metrics, "procfab_requests_total", contract="b") == [1]


async def test_a_scrape_reports_the_stores_latency_and_outlives_its_failure(world, cache, monkeypatch):
    async def full(*_, **__):
        raise StoreError("the disk is full")

    metrics = restarted(world, cache)
    assert await scrape(metrics, "procfab_store_transaction_seconds_count") == [5]  # one for each table
    monkeypatch.setattr(world.store, "transact", full)
    assert await scrape(metrics, "procfab_store_errors_total") == [1]
    assert await scrape(metrics, "procfab_processes") == []

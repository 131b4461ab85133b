"""The cache keeps no large contract, result or metadata, and the operator acts as if it did."""

import gc
import json
import time

import pytest

from e2e.harness import eventually
from procfab.kernel.txn import versions
from procfab.kube import digests, inputs
from procfab.kube.cache import Cache
from procfab.kube.client import ApiError
from procfab.kube.watching import relist
from procfab.model import kinds, names
from procfab.model.contract import ContractSpec
from procfab.reconciler import specs
from procfab.reconciler.cluster import Cluster
from procfab.reconciler.specs import Specs
from tests.reconciler.test_large_inputs import MIB, calls
from tests.support.apiserver import ApiServer

TASK = "async def on_input(ctx, input): return len(ctx.task)"
ROWS = [{"b": 1.0, "a": number} for number in range(500)]
HANDLER = {"worker": {"handler": "a.b"}}
REFERENCES = {
    "capabilities": {
        "models": ["m"],
        "tools": [{"server": "s"}],
        "delegates": [{"contract": "d"}],
        "specialists": ["p"],
    },
    "success": {"review": {"contract": "r"}},
    "failure": {"recovery": {"contract": "f"}},
    "hooks": {"endRequest": [{"contract": "e"}], "decision": [{"contract": "h"}]},
}


def cached(kind, obj):
    cache = Cache()
    cache.put(kind, obj | {"metadata": {"name": "a", "uid": "a", "resourceVersion": "1"} | obj.get("metadata", {})})
    return cache.get(kind, "", "a")


@pytest.mark.parametrize(
    "bulk", [{"task": "x" * MIB}, {"output": {"schema": {"enum": [[]] * 1000}}}], ids=["long", "many-parts"]
)
async def test_a_large_contract_is_cached_as_the_names_that_it_refers_to(bulk):
    server, cache = ApiServer(), Cache()
    added = server.add("TaskContract", "default", "c", spec={"task": "t"} | REFERENCES | bulk)
    await relist(server.client(), cache, [kinds.CONTRACT], [], fill=True)

    for obj in (cache.get(kinds.CONTRACT, "default", "c"), cached(kinds.CONTRACT, {"spec": added["spec"]})):
        assert (obj["spec"], inputs.omitted(obj)) == (REFERENCES, {"spec"})


def test_only_the_metadata_that_the_operator_reads_is_cached():
    many, parent = {f"key-{number}": "x" for number in range(1000)}, {"kind": "AgentProcess", "name": "p", "uid": "p"}
    metadata = {
        "labels": many | {names.RESTORE_LABEL: "nightly"},
        "annotations": many | {names.ID_ANNOTATION: "id", names.STAGED_INPUT_ANNOTATION: "x" * 200_000},
        "finalizers": list(many),
        "ownerReferences": [
            *({"kind": "Pod", "name": name, "uid": name} for name in many),
            parent | {"controller": True},
        ],
    }
    obj = cached(kinds.PROCESS, {"metadata": metadata, "spec": {"contract": "c", "budget": {"usd": ROWS}}})

    kept = obj["metadata"]
    assert (kept["labels"], kept["ownerReferences"]) == ({names.RESTORE_LABEL: "nightly"}, [parent])
    assert (kept["annotations"][names.ID_ANNOTATION], len(json.dumps(obj)) < 1000) == ("id", True)


def test_a_large_result_is_cached_as_a_digest_that_equals_only_it():
    status = cached(kinds.PROCESS, {"status": {"result": [{"a": row["a"], "b": 1} for row in ROWS]}})["status"]

    assert digests.lacks_result(status)
    assert status == {"result": ROWS}
    assert all(status != {"result": other} for other in (ROWS[1:], ROWS[::-1], None, ...))


@pytest.mark.parametrize("meanwhile", ["edited", "deleted", "replaced"])
async def test_the_spec_that_is_fetched_is_that_of_the_object_that_it_comes_with(meanwhile):
    server, cache = ApiServer(), Cache()
    cache.put(kinds.CONTRACT, server.add("TaskContract", "default", "c", spec={"task": "x" * MIB} | HANDLER))
    if meanwhile != "edited":
        server.discard("TaskContract", "default", "c")
    if meanwhile != "deleted":
        now = server.put("TaskContract", "default", "c", spec={"task": "y" * MIB} | HANDLER)

    found = await Specs(Cluster(None, server.client(), cache, None, None)).whole("default", "c")

    if meanwhile == "deleted":
        assert (found, cache.all(kinds.CONTRACT)) == (None, [])
    else:
        assert (specs.edition_of(found[0]), found[1].task) == (specs.edition_of(now), "y" * MIB)


async def test_an_api_server_that_is_behind_the_cache_is_asked_once():
    server, cache = ApiServer(), Cache()
    obj = server.add("TaskContract", "default", "c", spec={"task": "x" * MIB} | HANDLER)
    cache.put(kinds.CONTRACT, obj | {"metadata": obj["metadata"] | {"generation": 9, "resourceVersion": "99999"}})

    with pytest.raises(ApiError, match="older contract"):
        await Specs(Cluster(None, server.client(), cache, None, None)).whole("default", "c")


@pytest.mark.parametrize("count", [3, 30])
def test_only_the_last_few_large_contracts_stay_in_memory_and_any_can_run(ns, monkeypatch, count):
    monkeypatch.setattr(specs, "MAX_FETCHED_WEIGHT", 150_000)  # two of them
    monkeypatch.setattr(versions, "_MAX_WEIGHT", 0)  # and one version
    contracts = [ns.contract(f"c{n}", TASK, task="§" + "x" * (50_000 + count + n)) for n in range(count)]
    assert [contract.verdict()["reason"] for contract in contracts] == ["Valid"] * count

    time.sleep(10)
    gc.collect()
    alive = [each for each in gc.get_objects() if isinstance(each, ContractSpec) and each.task.startswith("§")]
    assert 0 < len([each for each in alive if len(each.task) > 50_000 + count]) <= 3
    assert contracts[0].run().result() == 50_001 + count


def test_a_large_contract_is_fetched_once_for_each_edit_and_its_references_count(cluster, ns):
    large = ns.contract("large", TASK, task="x" * MIB, delegates=("later",))
    large.verdict("MissingReference")
    ns.contract("later")
    large.verdict("Valid")
    caller = ns.contract("caller", delegates=("large",))
    eventually(lambda: caller.status.get("reach") == ["large", "later"], "the reach through the large contract")

    large.edit(task="y" * 50_000)
    large.verdict("Valid")
    cluster.server.requests.clear()
    assert [large.run().result() for _ in range(3)] == [50_000] * 3
    assert calls(cluster.server, "get", "taskcontracts") == []


def test_a_large_result_is_written_once_and_survives_an_edit(cluster, ns, release):
    contract = ns.contract("rows", "async def on_input(ctx, input): return [{'b': 1.0, 'a': n} for n in range(500)]")
    process, message = contract.run(), contract.resident().send("go")
    assert process.result() == message.result() == ROWS
    time.sleep(10)
    cluster.server.requests.clear()

    with release.stopped():
        pass
    time.sleep(10)
    assert [each for each in cluster.server.requests if each.verb == "patch" and "agent" in each.target] == []

    for each in (process, message):
        each.edit(ttlAfterFinished="10h")
        eventually(lambda each=each: each.status["observedGeneration"] == 2, "the edit to be seen")
        assert each.status["result"] == ROWS

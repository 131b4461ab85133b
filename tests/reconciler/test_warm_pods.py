"""Pods that are started ahead follow their contract."""

from e2e.harness import eventually
from e2e.harness.resources import Pod


def unclaimed(ns, contract, count):
    def probe():
        pods = [pod["metadata"] for pod in ns.list("Pod", contract=contract.name)]
        names = {m["name"] for m in pods if "procfab.dev/process" not in m["labels"] and "deletionTimestamp" not in m}
        return len(names) == count == contract.status.get("warm", {}).get("ready") and names

    return eventually(probe, f"{count} warm pods")


def test_the_pool_rolls_with_its_contract_and_leaves_nothing_behind(ns):
    contract = ns.contract("task", "def on_input(ctx, input): return ctx.task", worker={"warm": 1})
    (old,) = unclaimed(ns, contract, 1)

    contract.edit(task="new")

    Pod(ns, old).gone()
    unclaimed(ns, contract, 1)
    assert contract.run().result() == "new"
    contract.delete()
    eventually(lambda: not ns.list("Pod") and not ns.list("ServiceAccount", contract="task"), "the pool to go")

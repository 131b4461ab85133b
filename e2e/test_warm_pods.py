"""Pods that are started ahead, and get their identity when a process claims them."""

from e2e.harness import HOLD, eventually
from e2e.harness.resources import Pod

READ_PODS = {"kubernetes": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}


def unclaimed(ns, contract, count):
    def probe():
        pods = [pod["metadata"] for pod in ns.list("Pod", contract=contract.name)]
        names = {m["name"] for m in pods if "procfab.dev/process" not in m["labels"] and "deletionTimestamp" not in m}
        return len(names) == count == contract.status.get("warm", {}).get("ready") and names

    return eventually(probe, f"{count} warm pods")


def test_two_processes_race_for_a_pod_that_has_no_rights_until_one_gets_it(ns):
    contract = ns.contract("hold", HOLD, capabilities=READ_PODS, worker={"warm": 1})
    (name,) = unclaimed(ns, contract, 1)
    warm = Pod(ns, name)
    assert not ns.allows(warm.user, "list", "pods")
    assert not ns.list("RoleBinding")

    processes = [contract.run(n) for n in (1, 2)]

    pods = [process.held() for process in processes]
    assert pods.count(warm) == 1
    assert ns.allows(warm.user, "list", "pods")
    metadata, winner = warm.get()["metadata"], processes[pods.index(warm)]
    assert metadata["labels"]["procfab.dev/process"] == winner.name
    assert [owner["name"] for owner in metadata["ownerReferences"]] == [winner.name]
    for pod in pods:
        pod.release()
    assert [process.result() for process in processes] == [1, 2]
    warm.gone()
    assert name not in unclaimed(ns, contract, 1)


def test_an_unclaimed_pod_is_refused_by_the_gateway(ns):
    script = """
        import os, urllib.error, urllib.request

        try:
            EARLY = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").status
        except urllib.error.HTTPError as error:
            EARLY = error.read().decode()
        print("asked")

        async def on_input(ctx, input):
            return EARLY
    """
    contract = ns.contract("early", script, worker={"warm": 1})
    (name,) = unclaimed(ns, contract, 1)
    eventually(lambda: "asked" in Pod(ns, name).log(), "the code to load")

    assert "until a process claims it" in contract.run().result()

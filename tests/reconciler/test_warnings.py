import asyncio

import pytest

from procfab.model.reasons import Cause
from procfab.model.records import Pod
from procfab.reconciler.warnings import Warnings


class Kubernetes:
    """Stands in for the client, with time passed in: a list takes as long as it is told to."""

    def __init__(self, takes):
        self.now, self.takes, self.lists = 0.0, takes, 0

    async def pages(self, kind, namespace, **query):
        self.lists += 1
        await asyncio.sleep(0)
        self.now += self.takes
        for version, reason in ((10, "FailedMount"), (9, "FailedScheduling")):
            event = {"metadata": {"resourceVersion": str(version)}, "involvedObject": {"uid": "7"}}
            yield {"items": [event | {"reason": reason, "message": "why"}]}


def pod(uid):
    return Pod(id=f"team/{uid}", namespace="team", name=uid, contract="c", version="v", uid=uid)


@pytest.mark.parametrize(("takes", "serves"), [(0.01, 2), (0.5, 10)])
async def test_one_list_serves_every_slow_pod_of_a_namespace_for_a_while(takes, serves):
    kubernetes = Kubernetes(takes)
    warnings = Warnings(kubernetes, lambda: kubernetes.now)

    await asyncio.gather(*(warnings.last(pod(str(uid))) for uid in range(50)))
    kubernetes.now += serves - 0.1
    assert [await warnings.last(pod(uid)) for uid in "67"] == [None, Cause("FailedMount", "why")]
    assert kubernetes.lists == 1

    kubernetes.now += 0.2
    await warnings.last(pod("7"))
    assert kubernetes.lists == 2

import asyncio
from types import SimpleNamespace

import pytest

from procfab.model.reasons import Cause
from procfab.model.records import Pod
from procfab.reconciler.warnings import Warnings
from tests.support.apiserver import ApiServer


def warn(kubernetes, name, reason, type="Warning"):
    about = {"kind": "Pod", "uid": "7"}
    kubernetes.add("Event", "team", name, involvedObject=about, type=type, reason=reason, message="why")


def pod(uid):
    return Pod(id=f"team/{uid}", namespace="team", name=uid, contract="c", version="v", uid=uid)


@pytest.mark.parametrize(("takes", "serves"), [(0.01, 2), (0.5, 10)])
async def test_one_list_serves_every_slow_pod_of_a_namespace_for_a_while(takes, serves):
    kubernetes, clock = ApiServer("team"), SimpleNamespace(now=0.0)
    kubernetes.interceptors.append(lambda _: setattr(clock, "now", clock.now + takes))
    for n in range(9):  # the last warning is the newest neither by its name nor by its version as text
        warn(kubernetes, f"z{n}", "FailedScheduling")
    warn(kubernetes, "b", "FailedMount")
    warn(kubernetes, "a", "Pulling", "Normal")
    warnings = Warnings(kubernetes.client(), lambda: clock.now)

    await asyncio.gather(*(warnings.last(pod(str(uid))) for uid in range(50)))
    clock.now += serves - 0.1
    assert [await warnings.last(pod(uid)) for uid in "67"] == [None, Cause("FailedMount", "why")]
    assert len(kubernetes.requests) == 1

    clock.now += 0.2
    await warnings.last(pod("7"))
    assert len(kubernetes.requests) == 2

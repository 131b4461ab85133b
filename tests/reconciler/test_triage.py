import pytest

from procfab.kernel.query.inventory import StoredProcess
from procfab.reconciler.triage import Need, need

IDLE = StoredProcess("team", "name", uid="uid", generation=2, revision=7, phase="Idle", wake_at=None)
ENDED = {"phase": "Succeeded"}


def shown(metadata=(), spec=(), status=()):
    at_rest = {"store": "ours", "observedGeneration": 2, "revision": 7, "phase": "Idle"}
    return {
        "metadata": {"uid": "uid", "generation": 2, **dict(metadata)},
        "spec": dict(spec),
        "status": at_rest | dict(status),
    }


@pytest.mark.parametrize(
    "stored, obj, expected",
    [
        ({}, shown(), None),
        ({}, shown(spec={"ttlAfterFinished": "1h"}), None),
        (ENDED, shown(status=ENDED), None),
        (ENDED, shown(spec={"ttlAfterFinished": "1h"}, status=ENDED), Need.LATER),
        ({"revision": 8}, shown(), Need.LATER),
        ({"wake_at": 5.0}, shown(), Need.LATER),
        ({}, None, Need.NOW),
        (ENDED, shown(), Need.NOW),
        ({"phase": "Hibernating"}, shown(status={"phase": "Hibernating"}), Need.NOW),
        ({}, shown(metadata={"uid": "another"}), Need.NOW),
        ({}, shown(metadata={"generation": 3}), Need.NOW),
        ({}, shown(status={"observedGeneration": 1}), Need.NOW),
        ({}, shown(status={"store": "lost"}), Need.NOW),
        ({}, shown(status={"pod": "gone"}), Need.NOW),
    ],
)
def test_only_a_process_that_differs_from_its_object_or_is_at_work_is_looked_at_at_once(stored, obj, expected):
    assert need(IDLE._replace(**stored), obj, "ours") is expected

import pytest

from procfab.model.reasons import Cause, Phase
from procfab.rules.runs import state_of


@pytest.mark.parametrize(
    ("phase", "reason", "last", "expected"),
    [
        ("Pending", "ContractNotFound", None, "active"),
        ("Running", "Working", "WorkerError", "active"),
        ("Hibernating", "Waiting", None, "active"),
        ("Idle", "AwaitingRequest", None, "idle"),
        ("Idle", "AwaitingRequest", "Completed", "idle"),
        ("Idle", "AwaitingRequest", "Deleted", "idle"),
        ("Idle", "AwaitingRequest", "WorkerError", "failed"),
        ("Idle", "AwaitingRequest", "DeadlineExceeded", "failed"),
        ("Succeeded", "Expired", "WorkerError", "succeeded"),
        ("Failed", "StateLost", "Completed", "failed"),
        ("Terminated", "BudgetExceeded", None, "failed"),
        ("Terminated", "DeadlineExceeded", None, "failed"),
        ("Terminated", "Requested", "ProcessEnded", "stopped"),
    ],
)
def test_how_a_run_stands(phase, reason, last, expected):
    standing = Phase(phase), Cause(reason, ""), last and Cause(last, "")
    assert [state_of(*standing, waits_for_a_person=waits) for waits in (False, True)] == [expected, "waiting"]

import pytest

from procfab.model.reasons import Cause, Reason
from procfab.model.worker import Worker
from procfab.rules.pools import Pool, backoff, plan_pool
from tests.support.snapshots import VERSION, pod

NOW = 100


def warm(name, **fields):
    return pod(name, **{"process": None, "seen_at": NOW} | fields)


@pytest.mark.parametrize(
    ("fields", "start", "release", "discard", "look_again"),
    [
        ({}, 2, [], [], None),
        ({"places": 1}, 1, [], [], None),
        ({"places": 0}, 0, [], [], NOW + 1),
        ({"is_contended": True}, 0, [], [], NOW + 1),
        ({"refill_at": NOW + 8}, 0, [], [], NOW + 8),
        ({"refill_at": NOW}, 2, [], [], None),
        ({"unclaimed": [warm("a"), warm("b"), warm("c")]}, 0, ["c"], [], NOW + 30),
        ({"unclaimed": [warm("old", version="v0"), warm("a")]}, 1, ["old"], [], NOW + 30),
        ({"unclaimed": [warm("a")], "version": None}, 0, ["a"], [], None),
        ({"unclaimed": [warm("a"), warm("silent", seen_at=70)]}, 0, [], [("silent", Reason.STALLED)], NOW + 30),
        ({"unclaimed": [warm("a"), warm("b", seen_at=0)], "listening_since": 90}, 0, [], [], 120),
        ({"unclaimed": [warm("slow", seen_at=None, created_at=40)]}, 1, [], [("slow", Reason.START_FAILED)], None),
        (
            {"unclaimed": [warm("a", seen_at=None, problem=Cause("ErrImagePull", ""))]},
            1,
            [],
            [("a", "ErrImagePull")],
            None,
        ),
        ({"unclaimed": [warm("planned", seen_at=None, created_at=None)]}, 1, [], [], None),
    ],
)
def test_what_a_pool_of_two_needs(fields, start, release, discard, look_again):
    usual = {"version": VERSION, "unclaimed": [], "places": 5, "is_contended": False, "refill_at": None}
    worker = Worker.model_validate({"warm": 2, "startTimeout": "1m"})
    plan = plan_pool(Pool(**usual | {"worker": worker, "heartbeat_timeout": 30, "listening_since": 0} | fields), NOW)
    assert (plan.start, plan.look_again) == (start, look_again)
    assert [each.name for each in plan.release] == release
    assert [(each.name, cause.reason) for each, cause in plan.discard] == discard


def test_the_wait_after_a_failed_warm_pod_doubles_up_to_five_minutes():
    assert [backoff(failures) for failures in (1, 2, 3, 9, 10, 10_000)] == [1, 2, 4, 256, 300, 300]

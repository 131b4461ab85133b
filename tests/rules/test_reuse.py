import pytest

from procfab.rules.reuse import Contention, passes


@pytest.mark.parametrize(
    ("contention", "after_success", "while_waiting"),
    [
        (Contention(), True, False),
        (Contention(has_sibling=True), True, True),
        (Contention(rival_pods=0), False, False),
        (Contention(rival_pods=5, is_making_room=True), False, False),
        (Contention(has_sibling=True, rival_pods=0), False, False),
        (Contention(has_sibling=True, rival_pods=0, is_making_room=True), True, True),
        (Contention(has_sibling=True, own_pods=11, rival_pods=9), False, False),
        (Contention(has_sibling=True, own_pods=10, rival_pods=9), True, True),
        (Contention(has_problem=True), False, False),
        (Contention(has_sibling=True, has_problem=True), False, False),
        (Contention(has_sibling=True, has_problem=True, is_making_room=True), True, True),
    ],
)
def test_whether_a_pod_passes_to_a_sibling(contention, after_success, while_waiting):
    assert [passes(contention, has_succeeded=each) for each in (True, False)] == [after_success, while_waiting]

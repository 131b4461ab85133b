import pytest

from procfab.model.kinds import MODEL_ENDPOINT
from procfab.model.reasons import Cause, Phase
from procfab.model.records import Contract
from procfab.rules import scheduling
from procfab.rules.grants import missing
from procfab.rules.scheduling import TRANSITIONS, Demand, State, Step
from procfab.rules.snapshot import PodCapacity
from tests.support.snapshots import contract_spec, pod, process, request, snapshot, turn

FULL = PodCapacity(pods=2, max_pods=2)
WORKSPACE = contract_spec(worker={"workspace": {"size": "1Gi"}})
SUSPENDED = process({"suspend": True})
EDITED = Contract(id="n/c", version="v2", problem=None)
WITH_MODEL = contract_spec(capabilities={"models": ["m"]})
MODEL_GONE = Contract(id="n/c", version=None, problem=Cause("MissingReference", missing(MODEL_ENDPOINT, "m")))

WITHOUT_A_POD = [  # the step with no pod, and the step in the queue
    ({}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(parked=True)}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(request(retry_at=5))}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(request(blocked_on="decision"))}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(request(started_at=None)), "contract": EDITED}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(spec=WITH_MODEL), "contract": MODEL_GONE}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(spec=WORKSPACE), "old_pod_remains": True}, Step.STAY, Step.LEAVE_QUEUE),
    ({"turn": turn(), "old_pod_remains": True}, Step.TAKE_POD, Step.TAKE_POD),
    ({"turn": turn(), "capacity": PodCapacity(pods=2, max_pods=2, has_warm_pod=True)}, Step.TAKE_POD, Step.TAKE_POD),
    ({"turn": turn(), "capacity": PodCapacity(pods=1, max_pods=2)}, Step.TAKE_POD, Step.TAKE_POD),
    ({"turn": turn(), "capacity": FULL}, Step.JOIN_QUEUE, Step.STAY),
    ({"turn": turn(), "capacity": PodCapacity(refusal=Cause("PodRefused", ""))}, Step.JOIN_QUEUE, Step.STAY),
]
WITH_A_POD = [
    ({"process": SUSPENDED, "turn": turn(in_side_effect=True)}, Step.STAY),
    ({"process": SUSPENDED, "turn": turn()}, Step.RELEASE),
    ({"turn": turn(spec=WITH_MODEL, parked=True), "contract": MODEL_GONE}, Step.RELEASE),
    ({"turn": turn(request(version="v2"))}, Step.RELEASE),
    ({"turn": turn(), "contract": EDITED, "capacity": PodCapacity(has_queue=True)}, Step.STAY),
    ({"pod": pod()}, Step.RELEASE),
    ({"capacity": PodCapacity(has_queue=True)}, Step.RELEASE),
    ({"contract": EDITED}, Step.RELEASE),
    ({"contract": EDITED, "started": (request(),)}, Step.RELEASE_WHEN_IDLE),
    ({"started": (request(paused_at=1),)}, Step.RELEASE),
    ({"started": (request(paused_at=1), request())}, Step.RELEASE_WHEN_IDLE),
    ({"turn": turn(parked=True)}, Step.RELEASE_WHEN_IDLE),
    ({}, Step.RELEASE_WHEN_IDLE),
]
CASES = [
    *((State.NO_POD, snapshot(**fields), step) for fields, step, _ in WITHOUT_A_POD),
    *((State.QUEUED, snapshot(process=process(in_line_since=0), **fields), step) for fields, _, step in WITHOUT_A_POD),
    *((State.HAS_POD, snapshot(**{"pod": pod(idle_since=0)} | fields), step) for fields, step in WITH_A_POD),
]


@pytest.mark.parametrize(("state", "seen", "step"), CASES)
def test_who_takes_keeps_and_gives_up_a_pod(state, seen, step):
    assert scheduling.next_step(seen) is step


def test_every_row_of_the_table_decides_a_case():
    deciding = {(state, next(when for when, _ in TRANSITIONS[state] if when.holds(seen))) for state, seen, _ in CASES}
    assert deciding == {(state, when) for state, rows in TRANSITIONS.items() for when, _ in rows}


def test_warm_pods_make_room_first_then_the_longest_unused_and_never_one_at_work():
    pods = [
        (pod("parked", idle_since=20), Phase.HIBERNATING),
        (pod("between-turns", idle_since=1), Phase.RUNNING),
        (pod("warm-b", process=None), None),
        (pod("idle", idle_since=10), Phase.IDLE),
        (pod("starting"), Phase.HIBERNATING),
        (pod("warm-a", process=None), None),
    ]
    assert [each.name for each in scheduling.eviction_order(pods)] == ["warm-a", "warm-b", "idle", "parked"]


@pytest.mark.parametrize(
    ("fenced_at", "holder", "may"),
    [
        (0, process(phase=Phase.SUCCEEDED), True),
        (None, process(phase=Phase.SUCCEEDED), False),
        (0, process(phase=Phase.SUCCEEDED, deleted=True), False),
        (0, process(phase=Phase.FAILED), False),
        (0, process(phase=Phase.HIBERNATING), False),
        (0, None, False),
    ],
)
def test_only_the_pod_of_a_process_that_succeeded_may_linger(fenced_at, holder, may):
    assert scheduling.may_linger(pod(fenced_at=fenced_at), holder) is may


@pytest.mark.parametrize(
    ("demand", "now", "left"),
    [
        (Demand(is_starting=True, has_queue=False, has_problem=False), 103, 7),
        (Demand(is_starting=True, has_queue=False, has_problem=False), 111, 0),
        (Demand(is_starting=False, has_queue=False, has_problem=False), 103, 0),
        (Demand(is_starting=True, has_queue=True, has_problem=False), 103, 0),
        (Demand(is_starting=True, has_queue=False, has_problem=True), 103, 0),
    ],
)
def test_a_pod_lingers_only_while_others_start_and_none_needs_its_place(demand, now, left):
    assert scheduling.linger(pod(fenced_at=100), demand, now) == left

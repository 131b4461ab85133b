from types import SimpleNamespace

import pytest

from procfab.model.reasons import Cause, Phase, Reason
from procfab.model.records import Alarm, Contract, Stage
from procfab.rules import actions as do
from procfab.rules.describe import describe
from procfab.rules.lifecycle import Rest, next_action
from procfab.rules.snapshot import ChildQueue, PodCapacity
from tests.support.snapshots import contract_spec, event, pod, process, request, snapshot, turn

RESIDENT = {"type": "Scoped", "resident": True}
PARKED = turn(parked=True)
STALLS = contract_spec(constraints={"stallTimeout": "20s"})
DECISION = SimpleNamespace(expires_at=70, summary="Deploy?")
NOT_READY = Contract(id="n/c", version=None, problem=Cause("InvalidSpec", "it names no model"))
PULL_FAILS = Cause("ErrImagePull", "no such image")


def alarm(due_at):
    return Alarm(id="a", process="p", request="r", position=1, due_at=due_at, body="{}")


def children(running, max_parallel):
    return {"turn": PARKED, "child_queue": ChildQueue(process(), running, max_parallel)}


def in_pod(**fields):
    return {"turn": turn(spec=STALLS, pod="n/w", active_at=5, **fields), "pod": pod()}


def outline(action):
    return type(action), getattr(getattr(action, "cause", None), "reason", None)


@pytest.mark.parametrize(
    ("fields", "action", "reason"),
    [
        ({"process": process({"terminate": True}), "turn": turn()}, do.EndProcess, Reason.REQUESTED),
        ({"started": (request(deadline_at=0),), "stage_finished": request()}, do.EndRequest, Reason.DEADLINE_EXCEEDED),
        ({"stage_finished": request(), "next_event": event()}, do.FinishStage, None),
        ({"next_event": event()}, do.ChooseEvent, None),
        ({"next_event": event(created_at=-1), "next_alarm": alarm(-2)}, do.FireAlarm, None),
        ({"next_event": event(created_at=-2), "next_alarm": alarm(-1)}, do.ChooseEvent, None),
        ({"turn": turn(request(started_at=None, version=None))}, do.Admit, None),
        ({"turn": turn(request(started_at=None, version=None)), "contract": NOT_READY}, Rest, None),
        (children(running=1, max_parallel=2), do.StartChild, None),
        (children(running=2, max_parallel=2), Rest, None),
        (children(running=500, max_parallel=None), do.StartChild, None),
        ({"process": process(last_answered="r")}, do.EndProcess, Reason.COMPLETED),
        ({"process": process(last_answered="r", children_active=1)}, Rest, None),
        ({"process": process(RESIDENT, last_answered="r")}, Rest, None),
        ({"turn": turn()}, do.PlanPod, None),
        ({"turn": turn(), "capacity": PodCapacity(pods=1)}, do.JoinQueue, None),
        ({"process": process(in_line_since=0)}, do.LeaveQueue, None),
        ({"pod": pod(idle_since=0), "capacity": PodCapacity(has_queue=True)}, do.ReleasePod, None),
    ],
)
def test_what_is_done_at_once(fields, action, reason):
    assert outline(next_action(snapshot(**fields), 0)) == (action, reason)


@pytest.mark.parametrize(
    ("fields", "due", "action", "reason"),
    [
        ({"started": (request(deadline_at=90),)}, 90, do.EndRequest, Reason.DEADLINE_EXCEEDED),
        ({"decision": DECISION}, 70, do.Expire, None),
        ({"process": process(next_tick=60)}, 60, do.Tick, None),
        ({"turn": turn(parked=True, timer=SimpleNamespace(due_at=40))}, 40, do.FireTimer, None),
        ({"turn": turn(request(retry_at=8))}, 8, do.EndBackoff, None),
        ({"next_alarm": alarm(50), "process": process(next_tick=60)}, 50, do.FireAlarm, None),
        ({"process": process(RESIDENT | {"expireAfterIdle": "1m"}, idle_since=5)}, 65, do.EndProcess, Reason.EXPIRED),
        ({"process": process({"idleTimeout": "10s"}), "pod": pod(idle_since=5)}, 15, do.ReleasePod, None),
        ({"turn": turn(), "pod": pod(seen_at=5)}, 35, do.LosePod, Reason.STALLED),
        ({"turn": turn(), "pod": pod(seen_at=5), "listening_since": 100}, 130, do.LosePod, Reason.STALLED),
        (in_pod(), 25, do.FailAttempt, Reason.STALLED),
        (in_pod(in_call=True), 30, do.LosePod, Reason.STALLED),
        (
            {"turn": turn(), "pod": pod(seen_at=None), "pod_spec": contract_spec(worker={"startTimeout": "2m"})},
            120,
            do.FailAttempt,
            Reason.START_FAILED,
        ),
    ],
)
def test_what_is_done_when_its_time_comes(fields, due, action, reason):
    seen = snapshot(**fields)
    assert next_action(seen, due - 0.001) == Rest(due)
    assert outline(next_action(seen, due)) == (action, reason)


@pytest.mark.parametrize(
    "fields",
    [
        {"started": (request(deadline_at=90, paused_at=10),)},
        {"process": process(RESIDENT | {"expireAfterIdle": "1m", "suspend": True})},
        {"process": process(RESIDENT | {"expireAfterIdle": "1m"}), "turn": PARKED},
    ],
)
def test_a_stopped_clock_never_runs_out(fields):
    assert next_action(snapshot(**fields), 1e9) == Rest(None)


@pytest.mark.parametrize(
    ("fields", "phase", "reason"),
    [
        ({}, Phase.IDLE, Reason.AWAITING_REQUEST),
        ({"process": process(phase=Phase.PENDING)}, Phase.IDLE, Reason.AWAITING_REQUEST),
        ({"process": process(phase=Phase.PENDING), "contract": None}, Phase.PENDING, Reason.CONTRACT_NOT_FOUND),
        ({"process": process(phase=Phase.PENDING), "contract": NOT_READY}, Phase.PENDING, Reason.CONTRACT_NOT_READY),
        ({"process": process(phase=Phase.PENDING), "turn": turn()}, Phase.PENDING, Reason.STARTING),
        ({"process": process({"suspend": True}), "turn": turn()}, Phase.HIBERNATING, Reason.SUSPENDED),
        ({"turn": turn()}, Phase.RUNNING, Reason.STARTING),
        ({"turn": turn(), "pod": pod(seen_at=None, problem=PULL_FAILS)}, Phase.RUNNING, "ErrImagePull"),
        ({"turn": turn(), "pod": pod(idle_since=0)}, Phase.RUNNING, Reason.WORKING),
        (in_pod(), Phase.RUNNING, Reason.WORKING),
        ({"turn": turn(), "process": process(in_line_since=0)}, Phase.RUNNING, Reason.QUEUED),
        ({"turn": turn(), "process": process(queued=True)}, Phase.HIBERNATING, Reason.QUEUED),
        ({"turn": PARKED}, Phase.HIBERNATING, Reason.WAITING),
        ({"turn": PARKED, "decision": DECISION}, Phase.HIBERNATING, Reason.AWAITING_DECISION),
        ({"turn": turn(request(blocked_on="d"))}, Phase.HIBERNATING, Reason.AWAITING_DECISION),
        ({"turn": turn(request(retry_at=9))}, Phase.HIBERNATING, Reason.BACKING_OFF),
        ({"turn": turn(request(started_at=None)), "contract": None}, Phase.HIBERNATING, Reason.CONTRACT_NOT_FOUND),
        ({"started": (request(),)}, Phase.HIBERNATING, Reason.WAITING),
        ({"started": (request(stage=Stage.REVIEW),)}, Phase.HIBERNATING, Reason.AWAITING_REVIEW),
        ({"started": (request(stage=Stage.HOOKS),)}, Phase.HIBERNATING, Reason.AWAITING_HOOKS),
        ({"started": (request(stage=Stage.RECOVERY),)}, Phase.HIBERNATING, Reason.AWAITING_RECOVERY),
        ({"started": (request(stage=Stage.PERSON),)}, Phase.HIBERNATING, Reason.AWAITING_DECISION),
        ({"process": process(children_active=1)}, Phase.HIBERNATING, Reason.AWAITING_HOOKS),
        ({"process": process(RESIDENT, children_active=1)}, Phase.IDLE, Reason.AWAITING_REQUEST),
    ],
)
def test_the_phase_and_reason_that_status_shows(fields, phase, reason):
    shown, cause = describe(snapshot(**fields))
    assert (shown, cause.reason) == (phase, reason)

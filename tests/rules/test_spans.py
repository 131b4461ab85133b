from itertools import pairwise

import pytest
from hypothesis import strategies as st

from procfab.model.process import ProcessSpec
from procfab.model.reasons import Cause
from procfab.model.records import Call, MailboxEvent, Process, Request, Stage
from procfab.rules.spans import MAX_SPANS, SpanKind, compacted, extended, kind_of, overlaid
from tests.support.fuzzing import fuzzed

MODEL, TOOL, WORKING, STARTING, PERSON, CHILDREN, WAITING, QUEUED, IDLE = SpanKind
TURN, PARKED = MailboxEvent(), MailboxEvent(parked=True)
STEPS = st.lists(st.tuples(st.sampled_from(SpanKind), st.integers(0, 50)), min_size=1, max_size=30)


def kind(reason="Working", turn=TURN, awaited="", calls=(), suspend=False, children=0, **request):
    spec = ProcessSpec(contract="any", suspend=suspend)
    process = Process(spec=spec, cause=Cause(reason, ""), children_active=children)
    return kind_of(process, Request(**{"started_at": 0} | request), turn, awaited, calls)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, WORKING),
        ({"reason": "Starting"}, STARTING),
        ({"reason": "ImagePullBackOff"}, STARTING),
        ({"reason": "Queued"}, QUEUED),
        ({"reason": "PodRefused"}, QUEUED),
        ({"reason": "BackingOff"}, WAITING),
        ({"reason": "ContractNotFound"}, WAITING),
        ({"calls": [Call()]}, MODEL),
        ({"calls": [Call(tool="t")]}, TOOL),
        ({"calls": [Call(tool="t"), Call()], "turn": PARKED, "awaited": "gather"}, MODEL),
        ({"calls": [Call(tool="t", in_background=True)]}, WORKING),
        ({"calls": [Call(tool="t", awaits_approval=True)], "held": True}, PERSON),
        ({"held": True, "suspend": True}, WAITING),
        ({"turn": PARKED, "awaited": "gather"}, CHILDREN),
        ({"turn": PARKED, "awaited": "ask"}, CHILDREN),
        ({"turn": PARKED, "awaited": "sleep"}, WAITING),
        *(({"turn": None, "stage": stage}, CHILDREN) for stage in (Stage.REVIEW, Stage.HOOKS, Stage.RECOVERY)),
        ({"turn": None, "stage": Stage.PERSON}, PERSON),
        ({"turn": None, "children": 1}, CHILDREN),
        ({"turn": None}, WAITING),
        ({"turn": None, "children": 1, "started_at": None}, QUEUED),
    ],
)
def test_what_a_request_is_doing(facts, expected):
    assert kind(**facts) is expected


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ((MODEL, 7), [(QUEUED, 1), (WORKING, 5), (MODEL, 7)]),
        ((WORKING, 7), [(QUEUED, 1), (WORKING, 5)]),
        ((MODEL, 5.0004), [(QUEUED, 1), (MODEL, 5)]),
        ((QUEUED, 5), [(QUEUED, 1)]),
        ((MODEL, 0), [(QUEUED, 1), (MODEL, 5)]),  # by a clock that is behind
    ],
)
def test_a_further_span(then, expected):
    assert extended([(QUEUED, 1), (WORKING, 5)], *then) == expected


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(QUEUED, 0), (STARTING, 1), (WORKING, 5), (MODEL, 9)], [(STARTING, 0), (WORKING, 5), (MODEL, 9)]),
        ([(QUEUED, 0), (STARTING, 4), (WORKING, 5), (MODEL, 9)], [(QUEUED, 0), (WORKING, 5), (MODEL, 9)]),
        ([(QUEUED, 0), (MODEL, 4), (WORKING, 8), (MODEL, 9)], [(QUEUED, 0), (MODEL, 4)]),
    ],
)
def test_the_shortest_span_gives_way(spans, expected):
    assert compacted(spans, 3) == expected


def recorded(steps, time=0):
    spans = []
    for kind, length in steps:
        spans, time = extended(spans, kind, time), time + length
    return spans, time


def at(spans, time):
    return next((kind for kind, start in reversed(spans) if start <= time), None)


@fuzzed(50, steps=STEPS, where=st.integers(0, 29))
def test_a_long_history_stays_bounded_and_keeps_its_start_its_present_and_a_long_wait(steps, where):
    before, after = steps[:where], [*steps * 12, (TOOL, 0)]
    spans, _ = recorded([*before, (PERSON, 10**6), *after])
    assert len(spans) <= MAX_SPANS and (spans[0][1], spans[-1][0]) == (0, TOOL)
    assert all(one[0] is not next[0] and one[1] < next[1] for one, next in pairwise(spans))
    assert at(spans, 10**6 / 2) is PERSON


@fuzzed(50, requests=st.lists(st.tuples(STEPS, st.integers(0, 500), st.booleans()), min_size=1, max_size=4))
def test_a_process_shows_the_most_active_of_its_requests(requests):
    histories = [(*recorded(steps, start), has_ended) for steps, start, has_ended in requests]
    histories = [(spans, end if has_ended else None) for spans, end, has_ended in histories]
    whole = overlaid(histories, IDLE)
    for time in range(min(start for _, start, _ in requests), 2100, 7):
        holding = {at(spans, time) for spans, end in histories if end is None or time < end}
        assert at(whole, time) is next((each for each in SpanKind if each in holding), IDLE)

import random

import pytest

from procfab.model.contract import Failure
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Role, Stage
from procfab.rules import requests
from procfab.rules.requests import NEXT_STAGE, TRANSITIONS, Outcome, Situation, Step, next_step
from tests.support.snapshots import contract_spec, process, request

REVIEW = {"success": {"review": {"contract": "critic"}}}
HOOK = {"hooks": {"endRequest": [{"contract": "hook"}]}}
ASYNC_HOOK = {"hooks": {"endRequest": [{"contract": "hook", "async": True}]}}
TWO_REVISIONS = {"success": {"maxRevisions": 2}}
TWO_RETRIES = {"failure": {"retries": 2}}
RECOVERY = {"failure": {"retries": 0, "recovery": {"contract": "medic"}}}
ESCALATE = {"failure": {"retries": 0, "escalate": True}}
BOTH = {"failure": RECOVERY["failure"] | ESCALATE["failure"]}

CASES = [
    (Stage.WORK, Outcome.VALID_ANSWER, {}, {}, Step.SUCCEED),
    (Stage.WORK, Outcome.VALID_ANSWER, ASYNC_HOOK, {}, Step.SUCCEED),
    (Stage.WORK, Outcome.VALID_ANSWER, HOOK, {}, Step.RUN_HOOKS),
    (Stage.WORK, Outcome.VALID_ANSWER, REVIEW | HOOK, {}, Step.REVIEW),
    (Stage.WORK, Outcome.INVALID_ANSWER, TWO_REVISIONS | BOTH, {"revisions": 1}, Step.REVISE),
    (Stage.WORK, Outcome.INVALID_ANSWER, TWO_REVISIONS | BOTH, {"revisions": 2}, Step.RECOVER),
    (Stage.WORK, Outcome.INVALID_ANSWER, TWO_REVISIONS | ESCALATE, {"revisions": 2}, Step.ASK_PERSON),
    (Stage.WORK, Outcome.INVALID_ANSWER, TWO_REVISIONS | TWO_RETRIES, {"revisions": 2}, Step.FAIL),
    (Stage.WORK, Outcome.ATTEMPT_FAILED, TWO_RETRIES, {"failures": 2}, Step.RETRY),
    (Stage.WORK, Outcome.ATTEMPT_FAILED, TWO_RETRIES, {"failures": 3}, Step.FAIL),
    (Stage.WORK, Outcome.ATTEMPT_FAILED, BOTH, {"failures": 3, "recoveries": 2}, Step.RECOVER),
    (Stage.WORK, Outcome.ATTEMPT_FAILED, BOTH, {"failures": 4, "recoveries": 3}, Step.ASK_PERSON),
    (Stage.WORK, Outcome.ATTEMPT_FAILED, RECOVERY, {"failures": 4, "recoveries": 3}, Step.FAIL),
    (Stage.WORK, Outcome.POD_LOST, {}, {"pod_losses": 10}, Step.RESUME),
    (Stage.WORK, Outcome.POD_LOST, {}, {"pod_losses": 11}, Step.FAIL_ATTEMPT),
    (Stage.REVIEW, Outcome.APPROVE, REVIEW, {}, Step.SUCCEED),
    (Stage.REVIEW, Outcome.APPROVE, REVIEW | HOOK, {}, Step.RUN_HOOKS),
    (Stage.REVIEW, Outcome.REVISE, TWO_REVISIONS, {"revisions": 1}, Step.REVISE),
    (Stage.REVIEW, Outcome.REVISE, TWO_REVISIONS | BOTH, {"revisions": 2}, Step.RECOVER),
    (Stage.REVIEW, Outcome.REVISE, TWO_REVISIONS | ESCALATE, {"revisions": 2}, Step.ASK_PERSON),
    (Stage.REVIEW, Outcome.REVISE, TWO_REVISIONS, {"revisions": 2}, Step.FAIL),
    (Stage.REVIEW, Outcome.REJECT, BOTH, {}, Step.RECOVER),
    (Stage.REVIEW, Outcome.REJECT, ESCALATE, {}, Step.ASK_PERSON),
    (Stage.REVIEW, Outcome.REJECT, TWO_REVISIONS | TWO_RETRIES, {}, Step.FAIL),
    (Stage.REVIEW, Outcome.NO_VERDICT, BOTH, {}, Step.RECOVER),
    (Stage.REVIEW, Outcome.NO_VERDICT, ESCALATE, {}, Step.ASK_PERSON),
    (Stage.REVIEW, Outcome.NO_VERDICT, TWO_REVISIONS | TWO_RETRIES, {}, Step.FAIL),
    (Stage.HOOKS, Outcome.HOOKS_ENDED, REVIEW | HOOK, {}, Step.SUCCEED),
    (Stage.HOOKS, Outcome.CONTINUE, TWO_REVISIONS, {"revisions": 1}, Step.REVISE),
    (Stage.HOOKS, Outcome.CONTINUE, TWO_REVISIONS | BOTH, {"revisions": 2}, Step.RECOVER),
    (Stage.HOOKS, Outcome.CONTINUE, TWO_REVISIONS | ESCALATE, {"revisions": 2}, Step.ASK_PERSON),
    (Stage.HOOKS, Outcome.CONTINUE, TWO_REVISIONS, {"revisions": 2}, Step.FAIL),
    (Stage.RECOVERY, Outcome.VALID_ANSWER, RECOVERY | REVIEW | HOOK, {}, Step.REVIEW),
    (Stage.RECOVERY, Outcome.VALID_ANSWER, RECOVERY | HOOK, {}, Step.RUN_HOOKS),
    (Stage.RECOVERY, Outcome.VALID_ANSWER, RECOVERY, {}, Step.SUCCEED),
    (Stage.RECOVERY, Outcome.RETRY, RECOVERY, {"failures": 9}, Step.RESTART),
    (Stage.RECOVERY, Outcome.ESCALATE, RECOVERY, {}, Step.ASK_PERSON),
    (Stage.RECOVERY, Outcome.FAIL, BOTH, {}, Step.FAIL),
    (Stage.RECOVERY, Outcome.NO_VERDICT, BOTH, {}, Step.ASK_PERSON),
    (Stage.RECOVERY, Outcome.NO_VERDICT, RECOVERY, {}, Step.FAIL),
    (Stage.PERSON, Outcome.APPROVE, ESCALATE, {"failures": 9}, Step.RESTART),
    (Stage.PERSON, Outcome.DENY, BOTH, {}, Step.FAIL),
]


@pytest.mark.parametrize(("stage", "outcome", "spec", "counts", "step"), CASES)
def test_what_follows_an_outcome(stage, outcome, spec, counts, step):
    assert next_step(outcome, Situation(request(stage=stage, **counts), contract_spec(**spec), 10)) is step


def test_every_option_of_the_table_has_a_case():
    options = {(stage, outcome, option.step) for (stage, outcome), row in TRANSITIONS.items() for option in row}
    assert {(stage, outcome, step) for stage, outcome, _, _, step in CASES} == options


def test_every_row_ends_with_an_option_that_always_applies():
    assert [key for key, row in TRANSITIONS.items() if row[-1].condition] == []


@pytest.mark.parametrize("seed", range(20))
def test_a_request_ends_or_reaches_a_person_whatever_the_outcomes(seed):
    """Only a person's approval may let a request go round for ever."""
    rng = random.Random(seed)
    success = {"maxRevisions": rng.randrange(4)} | rng.choice([{}, REVIEW["success"]])
    failure = rng.choice([{}, RECOVERY["failure"], BOTH["failure"]]) | {"retries": rng.randrange(4)}
    situation = Situation(r := request(), contract_spec(success=success, failure=failure, **HOOK), 2)
    endless = [outcome for outcome in Outcome if outcome not in (Outcome.HOOKS_ENDED, Outcome.FAIL, Outcome.ESCALATE)]
    step = None
    for _ in range(100):
        outcome = rng.choice([each for each in endless if (r.stage, each) in TRANSITIONS])
        outcome = Outcome.ATTEMPT_FAILED if step is Step.FAIL_ATTEMPT else outcome
        r.pod_losses += outcome is Outcome.POD_LOST
        r.failures += outcome is Outcome.ATTEMPT_FAILED
        step = next_step(outcome, situation)
        r.revisions += step is Step.REVISE
        r.recoveries += step is Step.RECOVER
        r.stage = NEXT_STAGE[step]
        if r.stage in (None, Stage.PERSON):
            break
    assert r.stage in (None, Stage.PERSON)
    assert r.revisions <= success["maxRevisions"] and r.recoveries <= 3


def test_backoff_doubles_up_to_an_hour():
    policy = Failure(retries=4, backoff="20m")
    assert [requests.backoff(policy, failed) for failed in range(1, 5)] == [1200, 2400, 3600, 3600]


@pytest.mark.parametrize(
    ("spec", "role", "attempts", "reason", "ends"),
    [
        ({}, Role.OWN, 0, Reason.INVALID_INPUT, True),
        ({"type": "Scoped"}, Role.MESSAGE, 1, Reason.WORKER_ERROR, True),
        ({"type": "Scoped"}, Role.MESSAGE, 0, Reason.INVALID_INPUT, False),
        ({"type": "Scoped"}, Role.MESSAGE, 1, Reason.DELETED, False),
        ({"type": "Scoped", "resident": True}, Role.OWN, 1, Reason.WORKER_ERROR, False),
        ({"type": "Specialist"}, Role.ASK, 1, Reason.WORKER_ERROR, False),
    ],
)
def test_which_failures_end_the_process(spec, role, attempts, reason, ends):
    failed = request(role=role, attempts=attempts)
    assert requests.failure_ends_process(process(spec), failed, Cause(reason, "")) is ends


@pytest.mark.parametrize(
    ("on_budget", "fields", "asks"),
    [
        ("Escalate", {}, True),
        ("Escalate", {"extension_denied": True}, False),
        ("Escalate", {"finished_at": 1}, False),
        ("Terminate", {}, False),
    ],
)
def test_when_a_person_is_asked_to_extend_a_budget(on_budget, fields, asks):
    assert requests.may_extend_budget(request(**fields), contract_spec(failure={"onBudget": on_budget})) is asks


def test_a_process_wakes_itself_ten_times_in_a_row():
    assert [requests.may_wake_itself(process(self_wakes=count)) for count in (0, 9, 10)] == [True, True, False]

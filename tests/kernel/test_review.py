import pytest

from procfab.kernel.lifecycle import attempts
from procfab.model.reasons import Cause
from procfab.model.records import Pod
from procfab.rules.failure import Crashed
from tests.support.handlers import broken, echo, outcome

REVIEWED = {"review": {"contract": "judge"}}
RECOVERED = {"recovery": {"contract": "medic"}}


def saying(*answers, heard=None):
    """A handler that gives these answers in turn, and then the last again."""
    left = list(answers)

    def on_input(ctx, input):
        if heard is not None:
            heard.append((input, ctx.feedback))
        return left.pop(0) if len(left) > 1 else left[0]

    return on_input


async def test_a_reviewer_sees_only_the_case_and_its_feedback_goes_back(world):
    async def draft(ctx, input):
        ctx.state["reasoning"] = "private"
        return ctx.feedback or "draft"

    heard = []
    await world.contract(
        "judge", saying({"verdict": "revise", "feedback": "Shorter."}, {"verdict": "approve"}, heard=heard)
    )
    await world.contract("main", draft, success=REVIEWED, constraints={"rules": ["Be kind."], "maxDepth": 0})
    status = await world.start("main", input=1)
    assert (status.result, status.usage.turns, status.usage.children) == ("Shorter.", 4, 0)
    assert heard[0][0] == {"task": "main", "rules": ["Be kind."], "input": 1, "result": "draft"}
    assert [child.spec.type for child in await world.children("main")] == ["Reviewer"] * 2


@pytest.mark.parametrize(
    ("judge", "reason", "reviews"),
    [
        (saying({"verdict": "reject", "feedback": "No."}), "ReviewRejected", 1),
        (saying({"verdict": "revise"}), "ReviewRejected", 3),
        (saying("looks fine"), "ReviewFailed", 1),
        (broken, "ReviewFailed", 1),
    ],
)
async def test_an_answer_that_is_not_approved_does_not_go_out(world, judge, reason, reviews):
    await world.contract("judge", judge)
    await world.contract("main", echo, success=REVIEWED, failure={"retries": 2})
    status = await world.start("main", input=1)
    assert (*outcome(status), len(await world.children("main"))) == ("Failed", reason, reviews)
    assert "result" not in status.wire()


async def test_a_verdict_of_the_wrong_shape_goes_back_to_the_reviewer(world):
    heard = []
    await world.contract("judge", saying({"verdict": "yes"}, {"verdict": "approve"}, heard=heard))
    await world.contract("main", echo, success=REVIEWED)
    assert (await world.start("main", input=1)).result == 1
    assert "result.verdict" in heard[1][1]


async def test_checks_come_before_the_reviewer_and_hooks_after(world):
    await world.contract("judge", saying({"verdict": "approve"}))
    await world.contract("hook", echo)
    success = REVIEWED | {"checks": [{"rule": "result == 2"}]}
    await world.contract("main", saying(1, 2), success=success, hooks={"endRequest": [{"contract": "hook"}]})
    await world.start("main")
    assert [child.contract for child in await world.children("main")] == ["judge", "hook"]


async def test_a_recovery_sees_every_attempt_and_can_retry_with_advice(world):
    async def stubborn(ctx, input):
        assert ctx.feedback == "Try the back door.", f"locked {ctx.attempt}"
        return ctx.attempt

    heard = []
    await world.contract("medic", saying({"action": "retry", "feedback": "Try the back door."}, heard=heard))
    await world.contract("main", stubborn, failure=RECOVERED | {"retries": 1, "backoff": "0s"})
    assert (await world.start("main", input="in")).result == 3
    ((case, _),) = heard
    assert (case["task"], case["input"], [a["reason"] for a in case["attempts"]]) == ("main", "in", ["WorkerError"] * 2)
    assert all(f"locked {n}" in a["message"] and "Traceback" in a["logTail"] for n, a in enumerate(case["attempts"], 1))


@pytest.mark.parametrize(
    ("medic", "escalate", "expected", "recoveries"),
    [
        (saying({"action": "resolve", "result": 7}), False, ("Succeeded", "Completed"), 1),
        (saying({"action": "resolve", "result": "not a number"}), False, ("Failed", "WorkerError"), 1),
        (saying({"action": "fail"}), True, ("Failed", "WorkerError"), 1),
        (saying({"action": "escalate"}), False, ("Hibernating", "AwaitingDecision"), 1),
        (saying({"action": "retry"}), False, ("Failed", "WorkerError"), 3),
        (broken, False, ("Failed", "WorkerError"), 1),
        (broken, True, ("Hibernating", "AwaitingDecision"), 1),
    ],
)
async def test_what_follows_a_recovery(world, medic, escalate, expected, recoveries):
    await world.contract("medic", medic)
    await world.contract(
        "main", broken, failure=RECOVERED | {"escalate": escalate}, output={"schema": {"type": "number"}}
    )
    assert outcome(await world.start("main")) == expected
    assert len(await world.children("main")) == recoveries


async def test_a_recovery_hears_of_a_rejected_answer(world):
    heard = []
    await world.contract("medic", saying({"action": "fail"}, heard=heard))
    await world.contract("main", echo, failure=RECOVERED, success={"checks": [{"rule": "false"}]})
    assert (await world.start("main")).reason == heard[0][0]["attempts"][0]["reason"] == "ContractViolated"


async def test_a_recovery_can_stand_in_for_a_worker_that_never_started(world):
    await world.contract("medic", saying({"action": "resolve", "result": "by hand"}))
    await world.contract("main", echo, failure=RECOVERED)
    world.quota = 0
    await world.start("main")
    (pod,) = await world.find(Pod)
    world.quota = None
    await world.kernel.run(attempts.pod_ended, pod.id, Crashed(Cause("StartFailed", "no image")))
    await world.catch_up()
    assert (await world.status("main")).result == "by hand"


async def test_a_deadline_that_passes_for_want_of_a_reviewer_says_so(world):
    await world.contract("main", echo, success=REVIEWED, constraints={"deadline": "1m"})
    await world.start("main", input=1)
    await world.wait("1m")
    status = await world.status("main")
    assert outcome(status) == ("Terminated", "DeadlineExceeded")
    assert "its reviewer had not ended" in status.message

"""A history in which all went well, and one way of doctoring it for each thing that the checker must notice."""

import copy
import subprocess
import sys

import pytest

from e2e.chaos import checker, report
from e2e.chaos.ledger import Ledger, Record
from e2e.chaos.plan import SIZES, WIDE_SEEDS, Fault
from e2e.harness import ROOT

pytestmark = pytest.mark.slow


def exit(name, result=None, reason="Completed"):
    phase = "Succeeded" if reason == "Completed" else "Terminated"
    return {"name": name, "phase": phase, "reason": reason, "message": "", "result": result}


def status(result=None, phase="Succeeded", reason="Completed", **more):
    return {"phase": phase, "reason": reason, "message": "", "result": result, "attempts": 1} | more


def process(input, parent=None, **fields):
    return status(**fields) | {"input": input, "parent": parent}


TREE = {"id": "tree", "parts": [{"value": 3}, {"value": 4}, {"value": 5}]}
SUM = {"sum": 7, "spawned": list("abc")}
SUM["exits"] = [exit("b", {"sum": 4}), exit("a", {"sum": 3}), exit("c", reason="Deleted")]
SPEND = {"id": "spend", "parts": [{"spend": "spend"}]}
SPENT = {"sum": 0, "spawned": ["s"], "exits": [exit("s", reason="BudgetExceeded")]}
ERRAND = {"id": "errand", "wish": "approve", "flawed": False}
OUTCOMES = {"errand echo 1": "done", "errand sleep 1": "done"}
REQUESTS = [
    ("m1", "message", "http", {"alarm": 1}, {"id": "m1", "position": 0}),
    ("m2", "message", "http", {"ask": "archive"}, {"id": "m2", "position": 1, "asked": {"id": "m2.1", "position": 0}}),
    ("m3", "message", "object", {}, {"id": "m3", "position": 3}),
    ("m4", "message", "http", {"child": {"value": 9}}, {"id": "m4", "position": 5, "exit": exit("d", {"sum": 9})}),
    ("tree", "run", "http", TREE, SUM),
    ("spend", "run", "object", SPEND, SPENT),
    ("errand", "run", "http", ERRAND, OUTCOMES),
]
EVIDENCE = {
    "logs": {
        "scribe": [
            *(["message", "m1", 1], ["message", "m2", 1], ["alarm", "m1", 1], ["message", "m3", 1]),
            *(["message", "m4", 1], ["message", "m4", 2], ["exit", "m4", 2]),  # its worker was killed
        ],
        "archive": [["message", "m2.1", 1]],
    },
    "processes": {
        "scribe": process(None, phase="Idle"),
        "tree": process(TREE, result=SUM),
        "a": process({"value": 3}, "tree"),
        "b": process({"value": 4}, "tree"),
        "d": process({"value": 9}, "scribe"),
        "spend": process(SPEND, result=SPENT, usage={"tokens": 960}),
        "s": process({"spend": "spend"}, "spend", phase="Terminated", reason="BudgetExceeded"),
        "errand": process(ERRAND, result=OUTCOMES),
        "review": process({"input": ERRAND}, "errand", result={"verdict": "approve", "feedback": "errand"}),
    },
    "tool_calls": list(OUTCOMES),
    "messages": {"m3": status({"id": "m3", "position": 3})},
    "served": [{"for": "spend", "tokens": 120}] * 8,
    "leftovers": [],
}


@pytest.fixture
def record(tmp_path):
    ledger = Ledger(tmp_path / "run")
    plan = {"arrangement": "sqlite", "outages": {Fault.OPERATOR_KILLED: 1}, "blows": 2, "requests": 7}
    ledger.note("setting", seed=1, budget=1000, **plan)
    for id, kind, via, input, result in REQUESTS:
        ledger.note("sent", id=id, kind=kind, via=via, target="scribe", input=input)
        ledger.note("refused", id=id, method="POST", status=503, message="the disk is full", retry_after="1")
        ledger.note("refused", id=id, method="POST", status=0, message="no connection", retry_after=None)
        ledger.note("accepted", id=id, name=id)
        ledger.note("told", id=id, **status(result))
    ledger.note("fault", kind=Fault.OPERATOR_KILLED, began=0, reconciling=4.2, serving=3.9)
    ledger.note("fault", kind=Fault.WORKER_KILLED, process="scribe")
    ledger.note("fault", kind=Fault.CHILD_DELETED, process="c")
    ledger.note("miss", kind=Fault.WORKER_EVICTED, process="a")
    ledger.note("decided", tag="errand sleep 1", wish="approve")
    ledger.note("evidence", **EVIDENCE)
    ledger.close()
    record = Record.read(tmp_path / "run")
    for second, request in enumerate(record.requests.values()):
        request.sent_at, request.accepted_at = second, second + 0.5
    return record


def log(record, name="scribe"):
    return record.evidence["logs"][name]


def shown(record, name):
    return record.evidence["processes"][name]


def answer(record, id):
    return record.requests[id].told["result"]


def rewrite(record, position, line):
    log(record)[position] = line


def swap_the_first_two(record):
    log(record)[:2] = log(record)[1::-1]
    answer(record, "m1")["position"], answer(record, "m2")["position"] = 1, 0


DOCTORED = {
    "no accepted message lost": {
        "absent from the log": lambda r: rewrite(r, 3, ["alarm", "m3", 1]),
        "the log was rolled back": lambda r: log(r).clear(),
        "the log could not be read": lambda r: r.evidence["logs"].pop("scribe"),
        "two were told one position": lambda r: answer(r, "m2").update(position=0),
        "another's answer": lambda r: r.requests["m1"].told.update(result=answer(r, "m2")),
        "it failed": lambda r: r.requests["m1"].told.update(phase="Failed", reason="StateLost"),
        "an alarm never rang": lambda r: rewrite(r, 2, ["exit", "m1", 1]),
        "the specialist forgot": lambda r: log(r, "archive").clear(),
        "the object says otherwise": lambda r: r.evidence["messages"]["m3"].update(phase="Failed"),
        "a run has no object": lambda r: r.evidence["processes"].pop("tree"),
    },
    "no message overtaken": {"by one that was sent later": swap_the_first_two},
    "no turn committed twice": {
        "a message": lambda r: log(r).append(["message", "m1", 1]),
        "a message, under another attempt": lambda r: log(r).append(["message", "m1", 2]),
        "the first turn of two": lambda r: log(r).append(["message", "m4", 2]),
        "an exit": lambda r: log(r).append(["exit", "m4", 2]),
        "an alarm": lambda r: log(r).append(["alarm", "m1", 1]),
        "an ask": lambda r: log(r, "archive").append(["message", "m2.1", 1]),
        "a message that nobody sent": lambda r: log(r).append(["message", "m9", 1]),
        "a message for another": lambda r: log(r, "archive").append(["message", "m1", 1]),
        "one key started two runs": lambda r: r.evidence["processes"].update(again=process(TREE)),
        "a spawn": lambda r: r.evidence["processes"].update(s2=process({"spend": "spend"}, "spend")),
    },
    "no exit missed": {
        "one is absent": lambda r: answer(r, "tree")["exits"].pop(),
        "one came twice": lambda r: answer(r, "tree")["exits"].append(exit("c", reason="Deleted")),
        "one came in place of another": lambda r: answer(r, "tree")["exits"][2].update(name="a"),
        "another's result": lambda r: answer(r, "tree")["spawned"].reverse(),
        "a wrong sum": lambda r: answer(r, "tree").update(sum=12),
        "a parent gave no answer": lambda r: r.requests["tree"].told.update(result=None),
        "a resident answered without it": lambda r: answer(r, "m4").pop("exit"),
        "a resident heard a wrong result": lambda r: answer(r, "m4")["exit"].update(result={"sum": 0}),
        "nobody deleted it": lambda r: r.faults.pop(),
        "the child's object says otherwise": lambda r: shown(r, "a").update(phase="Failed"),
    },
    "no budget passed": {
        "served too much": lambda r: r.setting.update(budget=959),
        "served and not charged": lambda r: shown(r, "spend").update(usage={"tokens": 840}),
    },
    "no tool call repeated or unapproved": {
        "made twice": lambda r: r.evidence["tool_calls"].append("errand echo 1"),
        "nobody decided": lambda r: r.decisions.clear(),
        "it was denied": lambda r: r.decisions.update({"errand sleep 1": "deny"}),
        "said to be done, and never made": lambda r: r.evidence["tool_calls"].pop(),
        "said to be denied, and approved": lambda r: answer(r, "errand").update({"errand sleep 1": "Denied"}),
        "said not to be sent, and made": lambda r: answer(r, "errand").update({"errand echo 1": "ToolError"}),
    },
    "no answer unreviewed": {
        "no reviewer ran": lambda r: r.evidence["processes"].pop("review"),
        "it was rejected": lambda r: shown(r, "review")["result"].update(verdict="reject"),
        "another's verdict": lambda r: shown(r, "review")["result"].update(feedback="tree"),
    },
    "no process stuck": {
        "a request": lambda r: setattr(r.requests["m3"], "told", None),
        "a child": lambda r: shown(r, "a").update(phase="Hibernating"),
        "a resident": lambda r: shown(r, "scribe").update(phase="Running"),
        "a resident ended": lambda r: shown(r, "scribe").update(phase="Failed"),
        "the operator": lambda r: r.evidence.update(unrecovered=Fault.API_KILLED),
    },
    "no pod, account or binding left over": {"an account": lambda r: r.evidence.update(leftovers=["ServiceAccount/x"])},
    "no attempt spent without cause": {
        "by a child": lambda r: shown(r, "a").update(attempts=2),
        "by a resident, once more than it was killed": lambda r: rewrite(r, 2, ["alarm", "m1", 2]),
        "for an eviction": lambda r: r.faults[1].update(kind=Fault.WORKER_EVICTED),
    },
    "no call wrongly refused": {
        "an error": lambda r: r.refusals[0].update(status=500),
        "a good token": lambda r: r.refusals[0].update(status=401),
        "no word of when to come back": lambda r: r.refusals[0].update(retry_after=None),
    },
    "the run did what it planned": {
        "an outage missed": lambda r: r.faults.pop(0),
        "too few blows": lambda r: r.setting.update(blows=3),
        "too few requests": lambda r: r.setting.update(requests=8),
        "no AgentMessage": lambda r: setattr(r.requests["m3"], "via", "http"),
        "no errand was denied": lambda r: r.setting.update(errands=True),
        "budgets were not approached": lambda r: r.setting.update(budget=10_000),
    },
}


def test_a_sound_history_passes(record):
    assert report.findings(record) == []


@pytest.mark.parametrize(
    ("promise", "how"), [(promise, how) for promise in checker.PROMISES for how in DOCTORED[promise]]
)
def test_a_doctored_history_breaks_its_promise(record, promise, how):
    DOCTORED[promise][how](record)
    assert checker.check(record)[promise]


def test_an_agent_message_may_be_overtaken_on_its_way_to_the_mailbox(record):
    record.requests["m2"].via = record.requests["m1"].via = "object"
    swap_the_first_two(record)
    assert checker.check(record)["no message overtaken"] == []


def test_the_report_counts_only_what_landed_and_shows_what_was_broken(record):
    broken = copy.deepcopy(record)
    broken.evidence["leftovers"] = ["Pod/x", "Role/x"]
    lines = report.tables([record, broken]).splitlines()
    assert "| **faults** that landed | 3 | 3 | 6 |" in lines
    assert "| no pod, account or binding left over | held | **2 against** |" in lines
    assert "| only replica killed | SQLite, one replica | 2 | 4.2 s (4.2) | 3.9 s (3.9) |" in lines


def test_a_seed_fixes_the_order_of_outages():
    plan = SIZES["full"][0]
    assert plan.order(7) == plan.order(7) != plan.order(8)


def test_the_full_run_cannot_pass_with_under_200_faults_or_2000_requests():
    plans = SIZES["full"]
    assert sum(plan.blows + sum(plan.outages.values()) for plan in plans) >= 200
    assert sum(plan.requests for plan in plans) >= 2000


def test_the_wide_run_cannot_pass_with_under_1000_faults_or_10000_requests():
    (plan,) = SIZES["wide"]
    assert len(WIDE_SEEDS) * (plan.blows + sum(plan.outages.values())) >= 1000
    assert len(WIDE_SEEDS) * plan.requests >= 10_000


def test_the_checker_imports_nothing_of_the_product():
    probe = "import sys, e2e.chaos.checker; print([name for name in sys.modules if name.startswith('procfab')])"
    assert subprocess.check_output([sys.executable, "-c", probe], cwd=ROOT, text=True) == "[]\n"

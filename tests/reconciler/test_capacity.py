"""Past capacity, work queues fairly or is refused with 429, and none that was accepted is lost."""

from e2e.harness import HOLD, eventually
from tests.support.simulation import Application

MAILBOX = 20
TALLY = """
    async def on_input(ctx, input):
        if input == "hold":
            await hold(ctx)
        elif input == "report":
            return ctx.state["seen"]
        else:
            ctx.state.setdefault("seen", []).append(input)
"""


def test_a_flood_fills_one_mailbox_and_is_then_refused_while_others_are_served(ns, release):
    release.upgrade(limits={"mailbox": MAILBOX})
    contract, app = ns.contract("tally", TALLY), Application(ns, "runner")
    flooded, other = contract.resident("hold", name="flooded"), contract.resident(1, name="other")
    pod = flooded.held()

    answers = app.post_at_once("processes/flooded/messages", range(MAILBOX + 50))

    accepted = [n for n, answer in enumerate(answers) if answer.status == 202]
    refused = [answer for answer in answers if answer.status != 202]
    assert len(accepted) == MAILBOX - 1  # the request that is held has a place too
    assert {(answer.status, answer.json["reason"]) for answer in refused} == {(429, "MailboxFull")}
    assert other.ask("report") == [1]
    pod.release()
    report = eventually(lambda: (a := app.post("processes/flooded/messages", "report")).status != 429 and a, "room")
    done = f"processes/flooded/requests/{report.json['id']}?wait=30"
    seen = eventually(lambda: app.get(done).json.get("result"), "the mailbox to drain", patience=200)
    assert sorted(seen) == accepted


def test_a_line_for_one_contracts_pods_is_served_in_order_and_holds_up_no_other_contract(ns):
    crowded = ns.contract("crowded", HOLD, worker={"maxPods": 1})
    first = crowded.run(0)
    pod = first.held()
    line = []
    for number in range(1, 4):
        line.append(crowded.run(number))
        line[-1].reaches("Pending", "Queued")

    assert ns.contract("other").run("served").result() == "served"

    pod.release()
    for process in line:
        process.held().release()
    assert [process.result() for process in (first, *line)] == [0, 1, 2, 3]
    assert ns.pod_history.peak(contract="crowded") == 1

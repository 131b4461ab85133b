"""A process that is stopped loses its pod."""

from e2e.harness import HOLD


def test_terminate_stops_a_running_turn(ns):
    process = ns.contract("slow", HOLD).run()
    pod = process.held()

    process.edit(terminate=True)

    process.reaches("Terminated", "Requested")
    pod.gone()


def test_a_deadline_stops_a_running_turn(ns):
    process = ns.contract("slow", HOLD, constraints={"deadline": "2s"}).run()

    assert process.reaches("Terminated", "DeadlineExceeded")["limits"]["deadline"] == "2s"
    process.loses_its_pod()

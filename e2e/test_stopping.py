"""Deadlines, `terminate`, deletion and `suspend` work whether or not there is a pod."""

from e2e.harness import HOLD


def test_terminate_stops_a_running_turn(ns):
    process = ns.contract("slow", HOLD).run()
    pod = process.held()

    process.edit(terminate=True)

    process.reaches("Terminated", "Requested")
    pod.gone()

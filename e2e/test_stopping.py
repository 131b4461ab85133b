"""A process that is stopped loses its pod."""

from e2e.harness import HOLD


def test_terminate_stops_a_running_turn(ns):
    process = ns.contract("slow", HOLD).run()
    pod = process.held()

    process.edit(terminate=True)

    process.reaches("Terminated", "Requested")
    pod.gone()

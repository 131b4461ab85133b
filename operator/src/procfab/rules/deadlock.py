"""Cycles of waits."""

from collections.abc import Callable, Iterable


def held_up_by(requests: Iterable[str], waiters: Callable[[str], Iterable[str]]) -> set[str]:
    """All that wait for any of the requests, however indirectly.

    `waiters` gives the requests that cannot go on until the given one ends.
    """
    seen: set[str] = set()
    frontier = list(requests)
    while frontier:
        found = set(waiters(frontier.pop())) - seen
        seen |= found
        frontier += found
    return seen

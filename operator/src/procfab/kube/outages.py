"""Tells an outage of the API server, which excuses the silence of workers, from one call that keeps failing."""

import math
import time
from collections.abc import Callable

_GRACE = 30.0  # the sweeps call more often than this, so a server that is up has answered within it
_SAME_TROUBLE = 600.0  # failures that are closer together than this


class Outages:
    def __init__(self, report: Callable[[], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._report = report
        self._clock = clock
        self._answered_at = self._first_failure = self._last_failure = -math.inf

    def note_answer(self) -> None:
        self._answered_at = self._clock()

    def note_failure(self, *, is_token_review: bool) -> None:
        """No worker is heard without a review of its token. Other calls count at first, and then only if all fail."""
        now = self._clock()
        if now - self._last_failure > _SAME_TROUBLE:
            self._first_failure = now
        self._last_failure = now
        if is_token_review or now - self._first_failure <= _GRACE or now - self._answered_at > _GRACE:
            self._report()

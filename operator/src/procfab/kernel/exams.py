"""Schemas and checks within a transaction, which must never wait for one to run.

A transaction that needs findings which are not there yet is rolled back, and run again when they are. One that turns
out to need many first goes on with a guess, to learn of them all.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from procfab.examiner.lanes import Examiner, Paper
from procfab.rules.exams import Findings

T = TypeVar("T")

_USUAL = 2  # papers: an answer, and the next input


class _Unexamined(Exception):
    """The transaction lacks findings."""


class Exams:
    """What one operation has needed, over all of its tries."""

    def __init__(self, examiner: Examiner) -> None:
        self._examiner = examiner
        self._found: dict[bytes, Findings] = {}
        self._wanted: list[Paper] = []
        self._guess: Findings = {}

    def findings(self, paper: Paper) -> Findings:
        found = self._found.get(paper.key, self._examiner.known(paper))
        if found is None:
            self._wanted.append(paper)
            if len(self._found) < _USUAL:
                raise _Unexamined
            return self._guess
        if found:  # so may the next be: a mailbox full of bad inputs then takes a few tries, not one for each
            self._guess = found
        return found

    @contextmanager
    def without_guessing(self) -> Iterator[None]:
        """Whatever came of a guess is void, errors included."""
        self._wanted, self._guess = [], {}
        try:
            yield
        except Exception:
            if not self._wanted:
                raise
        if self._wanted:
            raise _Unexamined

    async def until_sure(self, transact: Callable[[], Awaitable[T]]) -> T:
        while True:
            with suppress(_Unexamined):
                return await transact()
            self._found |= await self._examiner.examine(self._wanted)

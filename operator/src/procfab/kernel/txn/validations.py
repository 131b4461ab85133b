"""Schemas and checks within a transaction, which must never wait for one to run.

A transaction that needs findings which are not there yet is rolled back, and run again when they are. One that turns
out to need many first goes on with a guess, to learn of them all.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from procfab.rules.validations import Findings
from procfab.validator.lanes import ValidationJob, Validator

T = TypeVar("T")

_USUAL = 2  # jobs: an answer, and the next input


class _NotValidated(Exception):
    """The transaction lacks findings."""


class Validations:
    """What one operation has needed, over all of its tries."""

    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        self._found: dict[bytes, Findings] = {}
        self._wanted: list[ValidationJob] = []
        self._guess: Findings = {}

    def findings(self, job: ValidationJob) -> Findings:
        found = self._found.get(job.key, self._validator.known(job))
        if found is None:
            self._wanted.append(job)
            if len(self._found) < _USUAL:
                raise _NotValidated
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
            raise _NotValidated

    async def until_sure(self, transact: Callable[[], Awaitable[T]]) -> T:
        while True:
            with suppress(_NotValidated):
                return await transact()
            self._found |= await self._validator.validate(self._wanted)

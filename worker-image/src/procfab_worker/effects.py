"""Doing something once per turn: in the kernel, or here in the pod."""

import asyncio
import contextvars
import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from procfab_worker import raised, values
from procfab_worker.activity import Activity
from procfab_worker.errors import Invalid, OutcomeUnknown
from procfab_worker.exchange import Exchange
from procfab_worker.journal import Journal
from procfab_worker.masking import Mask
from procfab_worker.protocol import Message

MAX_NAME_CHARS = 200  # leaves room within the 300 that a key may have

_enclosing_step: contextvars.ContextVar[str | None] = contextvars.ContextVar("procfab_step", default=None)


class Effects:
    def __init__(
        self, journal: Journal, exchange: Exchange, activity: Activity, limits: values.Limits, mask: Mask, module: str
    ) -> None:
        self.key = journal.key
        self.recorded_key = journal.recorded_key
        self.limits = limits
        self.closed = False  # the turn has ended, or was abandoned
        self.warning: str | None = None  # of a budget that is nearly spent
        self._journal = journal
        self._exchange = exchange
        self._activity = activity
        self._mask = mask
        self._module = module
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._begun: set[str] = set()
        self._reported: set[str] = set()

    @property
    def in_step(self) -> bool:
        return _enclosing_step.get() is not None

    def refuse_in_step(self, call: str) -> None:
        if (step := _enclosing_step.get()) is not None:
            raise Invalid(f'{call} was called inside step "{step}", which a replay skips; move it out of the step')

    async def in_kernel(self, kind: str, args: Message) -> Any:
        await self._stop_if_closed()
        key = self.key(kind, args)
        if not self._journal.has_finished(key):
            self._exchange.submit({"key": key, "kind": kind, "args": args})
        return await self._result(key)

    async def in_pod(self, key: str, kind: str, name: str, work: Callable[[], object], *, once: bool) -> Any:
        """The journalled outcome of `work`, which runs only if there is none yet."""
        await self._stop_if_closed()
        name = self._mask.text(name)[:MAX_NAME_CHARS]
        effect = {"key": key, "kind": kind, "args": {"name": name, "once": once}}
        self._journal.ask(key)
        cause = None
        async with self._locks[key]:  # callers that share a key share one run
            if key not in self._reported and not self._journal.has_finished(key):
                with self._activity.working():
                    cause = await self._run(effect, work)
        return await self._result(key, cause)

    async def unjournalled(self, work: Callable[[], object]) -> Any:
        await self._stop_if_closed()
        with self._activity.working():
            value = work()
            return await value if inspect.isawaitable(value) else value

    async def _run(self, effect: Message, work: Callable[[], object]) -> Exception | None:
        """Do the work and report its outcome. Return what it raised."""
        key, name, once = effect["key"], effect["args"]["name"], effect["args"]["once"]
        if once:
            await self._exchange.submit(effect).wait()
            if self._journal.has_finished(key):
                return None
        cause = None
        token = _enclosing_step.set(name)
        try:
            if once and key in self._begun:  # the kernel notices this only when the pod has changed
                raise OutcomeUnknown(f'"{name}" was cancelled midway, and is not idempotent; check whether it acted')
            self._begun.add(key)
            value = await self.unjournalled(work)
            outcome = {"value": values.checked(value, f'the value of "{name}"', self.limits)}
        except Exception as error:
            cause = error
            outcome = {"error": raised.record(error, self._module, self._mask)}
        finally:
            _enclosing_step.reset(token)
        await self._stop_if_closed()
        self._reported.add(key)
        self._exchange.submit({**effect, "outcome": outcome})
        return cause

    async def _result(self, key: str, cause: Exception | None = None) -> Any:
        # Even the first run is given the journal's version, so that it cannot come to rely on more than a replay has.
        outcome = await self._journal.outcome(key)
        self.warning = outcome.get("warning") or self.warning
        if outcome.get("error") is not None:
            raise raised.rebuild(outcome["error"], self._module) from cause
        return outcome.get("value")

    async def _stop_if_closed(self) -> None:
        if self.closed:
            await asyncio.sleep(0)  # code that swallows cancellation in a loop must not hold the event loop
            raise asyncio.CancelledError("the turn is over")

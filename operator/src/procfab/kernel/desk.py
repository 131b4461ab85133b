"""The kernel's side of the worker protocol, whatever carries it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from procfab.kernel import turns
from procfab.kernel.callers import Caller, Fenced, identify, recognise
from procfab.kernel.core import Kernel, News
from procfab.kernel.facts import TurnTaken
from procfab.kernel.signals import Signals
from procfab.kernel.work import Work
from procfab.model import protocol
from procfab.model.fields import Json, Object, explain
from procfab.model.values import BadValue

LONG_POLL = 20.0
_REMEMBERED_PODS = 10_000
_EFFECTS_AT_ONCE = 100


class Desk:
    def __init__(self, kernel: Kernel, signals: Signals) -> None:
        self._kernel = kernel
        self._signals = signals
        self._holders: dict[Caller, str] = {}
        kernel.listeners.append(_deliver)

    async def call(self, caller: Caller, name: str, body: Json) -> Object:
        try:
            return await self._dispatch(caller, name, body)
        except ValidationError as error:
            raise BadValue(f"{name}: {explain(error, '')}") from None

    async def _dispatch(self, caller: Caller, name: str, body: Json) -> Object:
        run = self._kernel.run
        match name:
            case "hello":
                return await run(turns.hello, caller)
            case "next":
                return {"turn": await self._next(caller)}
            case "effects":
                return {"finished": await self._perform(caller, protocol.Effects.model_validate(body))}
            case "wait":
                return {"finished": await self._wait(caller, protocol.Wait.model_validate(body))}
            case "commit":
                await run(turns.commit, caller, protocol.Commit.model_validate(body))
            case "fail":
                await run(turns.fail, caller, protocol.Fail.model_validate(body))
            case "emit":
                await run(turns.emit, caller, protocol.Emit.model_validate(body))
            case "heartbeat":
                await run(turns.heartbeat, caller, protocol.Heartbeat.model_validate(body))
            case _:
                raise BadValue(f'there is no call "{name}"')
        return {}

    async def _perform(self, caller: Caller, call: protocol.Effects) -> list[Object]:
        """A large batch takes several transactions, and others get theirs between. Each effect stands alone."""
        for part in _parts(call):
            finished = await self._kernel.run(turns.perform, caller, part)
            if finished is None:
                raise Fenced("the request has ended")
        assert finished is not None
        return finished

    async def _next(self, caller: Caller) -> Object | None:
        """While it waits, the transaction that makes a turn due takes it too, so that one commit serves both."""
        process = await self._holder(caller)
        if process is None:
            return None
        taken: list[Object] = []

        def offer(work: Work) -> None:
            with suppress(Fenced):  # which the next look finds too
                if turn := turns.take(work, caller):
                    work.facts.append(TurnTaken(partial(taken.append, turn)))

        async def look() -> Object | None:
            return taken[-1] if taken else await self._kernel.run(turns.take, caller)

        self._kernel.on_turn[process] = offer
        try:
            return await self._signals.poll(process, look, LONG_POLL)
        finally:
            if self._kernel.on_turn.get(process) is offer:
                del self._kernel.on_turn[process]

    async def _holder(self, caller: Caller) -> str | None:
        """The process that has claimed the pod. It never changes."""

        async def look() -> str | None:
            return (await self._kernel.run(recognise, caller)).process

        if len(self._holders) > _REMEMBERED_PODS:
            self._holders.clear()
        process = self._holders.get(caller) or await self._signals.poll(
            f"{caller.namespace}/{caller.name}", look, LONG_POLL
        )
        if process:
            self._holders[caller] = process
        return process

    async def _wait(self, caller: Caller, call: protocol.Wait) -> list[Object]:
        run = self._kernel.run
        if finished := await run(turns.park, caller, call):
            return finished
        pod = await run(identify, caller)
        assert pod.process
        return await self._signals.poll(pod.process, lambda: run(turns.news_for, caller, call), LONG_POLL)


def _parts(call: protocol.Effects) -> Iterator[protocol.Effects]:
    """Only the last asks what has finished."""
    start = weight = 0
    for end, effect in enumerate(call.effects):
        if weight >= _EFFECTS_AT_ONCE:
            yield call.model_copy(update={"effects": call.effects[start:end], "after": sys.maxsize})
            start, weight = end, 0
        weight += effect.weight
    yield call.model_copy(update={"effects": call.effects[start:]}) if start else call


def _deliver(news: News) -> None:
    for fact in news.facts:
        if isinstance(fact, TurnTaken):
            fact.deliver()

"""The kernel's side of the worker protocol, whatever carries it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from procfab.kernel.engine.kernel import ChangeSet, Kernel
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.pods.identity import Fenced, PodIdentity, identify, recognise
from procfab.kernel.txn.domain_events import TurnTaken
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.kernel.worker import turns
from procfab.model import protocol
from procfab.model.fields import Json, Object, explain
from procfab.model.values import BadValue

LONG_POLL = 20.0
_REMEMBERED_PODS = 10_000
_EFFECTS_AT_ONCE = 100


class WorkerService:
    def __init__(self, kernel: Kernel, wakeups: Wakeups) -> None:
        self._kernel = kernel
        self._wakeups = wakeups
        self._holders: dict[PodIdentity, str] = {}
        kernel.commit_listeners.append(_deliver)

    async def call(self, pod_identity: PodIdentity, name: str, body: Json) -> Object:
        try:
            return await self._dispatch(pod_identity, name, body)
        except ValidationError as error:
            raise BadValue(f"{name}: {explain(error, '')}") from None

    async def _dispatch(self, pod_identity: PodIdentity, name: str, body: Json) -> Object:
        run = self._kernel.run
        match name:
            case "hello":
                return await run(turns.hello, pod_identity)
            case "next":
                return {"turn": await self._next(pod_identity)}
            case "effects":
                return {"finished": await self._perform(pod_identity, protocol.Effects.model_validate(body))}
            case "wait":
                return {"finished": await self._wait(pod_identity, protocol.Wait.model_validate(body))}
            case "commit":
                await run(turns.commit, pod_identity, protocol.Commit.model_validate(body))
            case "fail":
                await run(turns.fail, pod_identity, protocol.Fail.model_validate(body))
            case "emit":
                await run(turns.emit, pod_identity, protocol.Emit.model_validate(body))
            case "heartbeat":
                await run(turns.heartbeat, pod_identity, protocol.Heartbeat.model_validate(body))
            case _:
                raise BadValue(f'there is no call "{name}"')
        return {}

    async def _perform(self, pod_identity: PodIdentity, call: protocol.Effects) -> list[Object]:
        """A large batch takes several transactions, and others get theirs between. Each effect stands alone."""
        for part in _parts(call):
            finished = await self._kernel.run(turns.perform, pod_identity, part)
            if finished is None:
                raise Fenced("the request has ended")
        assert finished is not None
        return finished

    async def _next(self, pod_identity: PodIdentity) -> Object | None:
        """While it waits, the transaction that makes a turn due takes it too, so that one commit serves both."""
        process = await self._holder(pod_identity)
        if process is None:
            return None
        taken: list[Object] = []

        def offer(work: UnitOfWork) -> None:
            with suppress(Fenced):  # which the next look finds too
                if turn := turns.take(work, pod_identity):
                    work.domain_events.append(TurnTaken(partial(taken.append, turn)))

        async def look() -> Object | None:
            return taken[-1] if taken else await self._kernel.run(turns.take, pod_identity)

        self._kernel.on_turn[process] = offer
        try:
            return await self._wakeups.poll(process, look, LONG_POLL)
        finally:
            if self._kernel.on_turn.get(process) is offer:
                del self._kernel.on_turn[process]

    async def _holder(self, pod_identity: PodIdentity) -> str | None:
        """The process that has claimed the pod. It never changes."""

        async def look() -> str | None:
            return (await self._kernel.run(recognise, pod_identity)).process

        if len(self._holders) > _REMEMBERED_PODS:
            self._holders.clear()
        process = self._holders.get(pod_identity) or await self._wakeups.poll(
            f"{pod_identity.namespace}/{pod_identity.name}", look, LONG_POLL
        )
        if process:
            self._holders[pod_identity] = process
        return process

    async def _wait(self, pod_identity: PodIdentity, call: protocol.Wait) -> list[Object]:
        run = self._kernel.run
        if finished := await run(turns.park, pod_identity, call):
            return finished
        pod = await run(identify, pod_identity)
        assert pod.process
        return await self._wakeups.poll(pod.process, lambda: run(turns.finished_since, pod_identity, call), LONG_POLL)


def _parts(call: protocol.Effects) -> Iterator[protocol.Effects]:
    """Only the last asks what has finished."""
    start = weight = 0
    for end, effect in enumerate(call.effects):
        if weight >= _EFFECTS_AT_ONCE:
            yield call.model_copy(update={"effects": call.effects[start:end], "after": sys.maxsize})
            start, weight = end, 0
        weight += effect.weight
    yield call.model_copy(update={"effects": call.effects[start:]}) if start else call


def _deliver(changes: ChangeSet) -> None:
    for event in changes.domain_events:
        if isinstance(event, TurnTaken):
            event.deliver()

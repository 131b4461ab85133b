"""The kernel's side of the worker protocol, for one process, in memory."""

import asyncio
import math
from collections.abc import Callable

from procfab_worker import values
from procfab_worker.protocol import EFFECTS, Fenced, Message, Refused
from procfab_worker.testing.effects import StandInEffects
from procfab_worker.testing.limits import Refusal
from procfab_worker.testing.process import OpenTurn, Process

MAX_TURNS = 10_000  # of one request; a handler that wakes itself for ever should fail its test, not hang it
# A busy handler may be about to win a race with a timer, so the clock waits this long in real time before it jumps.
PATIENCE_SECONDS = 1.0
POLL_SECONDS = 0.01


class Kernel:
    """A `Link`. It fences the worker when there is nothing more to do."""

    turn: OpenTurn
    """The one under way, or the last."""

    def __init__(self, process: Process, identity: Message, hello: Message, effects: StandInEffects) -> None:
        self.is_done: Callable[[], bool] = lambda: True
        self.horizon = math.inf  # how far the clock may move between turns
        self._process = process
        self._clock = process.clock
        self._identity = identity
        self._hello = hello
        self._effects = effects
        self._turns = 0

    @property
    def in_turn(self) -> bool:
        return self._turns > 0 and not self.turn.is_over

    async def call(self, name: str, body: Message) -> Message:
        try:
            return dict(values.copy(await self._dispatch(name, values.copy(body))))
        except Refusal as refusal:
            raise Refused(str(refusal)) from None

    async def _dispatch(self, name: str, body: Message) -> Message:
        match name:
            case "hello":
                return self._hello
            case "next":
                return {"turn": self._next()}
            case "effects":
                for effect in body["effects"]:
                    await self._journal(effect)
                return {"finished": self.turn.finished_after(body["after"])}
            case "wait":
                await self._wait(body["after"], park=body["park"])
                return {"finished": self.turn.finished_after(body["after"])}
            case "emit":
                self.turn.emit(body["offset"], body["text"])
            case "commit":
                self._process.commit(self.turn.request, body)
                self.turn.is_over = True
            case "fail":
                self._process.fail(self.turn.request, body)
                self.turn.is_over = True
        return {}

    def _next(self) -> Message:
        if not self.in_turn:
            self._begin_turn()
        event, request = self.turn.event, self.turn.request
        request.output[self.turn.id] = ""
        return {
            "id": self.turn.id,
            "kind": event.kind,
            "event": event.payload,
            **self._identity,
            "request": request.id,
            "openRequests": [each.id for each in self._process.requests if each.open],
            "sender": request.sender,
            "attempt": request.attempt,
            "feedback": request.feedback,
            "state": self._process.state,
            "finished": self.turn.finished_after(0),
        }

    def _begin_turn(self) -> None:
        if self.is_done():
            raise Fenced("done")
        while not (taken := self._process.take_event()):
            if self._clock.next_due > self.horizon or self._clock.next_due == math.inf:
                raise Fenced("idle")
            self._clock.tick()
        event, request = taken
        request.turns += 1
        if request.turns > MAX_TURNS:
            raise AssertionError(f"the request is still open after {MAX_TURNS} turns; a handler must return an answer")
        self._turns += 1
        self.turn = OpenTurn(self._turns, event, request)

    async def _wait(self, after: int, *, park: bool) -> None:
        patience = 0 if park else PATIENCE_SECONDS
        while len(self.turn.finished) <= after:
            if patience > 0 and self._clock.next_due > self._clock.now:
                await asyncio.sleep(POLL_SECONDS)
                patience -= POLL_SECONDS
            else:
                self._clock.tick()

    async def _journal(self, effect: Message) -> None:
        turn, key = self.turn, effect["key"]
        if key not in turn.effects:
            turn.make_room(len(effect["args"].get("children", ())))
        if "outcome" in effect:
            turn.finish(key, **effect["outcome"])
        elif key not in turn.effects and EFFECTS[effect["kind"]] != "in pod":
            try:
                await self._effects.begin(turn, effect)
            except Refusal as refusal:
                turn.finish(key, error=refusal.error)
        turn.effects.setdefault(key, effect)  # last, because the pod may go while an async stand-in runs

"""Takes the pod away at every await, and reports a handler that goes another way when it is replayed."""

import json
from collections.abc import Callable, Set

from procfab_worker.protocol import Fenced, Message, Refused
from procfab_worker.testing.kernel import Kernel

REMEDY = (
    "A handler runs again from its start after each wait, so it must do the same each time. "
    "Move what can differ (time, random numbers, files, network calls, global variables) into ctx.step."
)


class NotReplaySafe(AssertionError):
    """A replay of a turn did not do what its first run did."""


class Replayer:
    """A `Link` that stands before the kernel. `asked` gives the keys that the current run has come to."""

    def __init__(self, kernel: Kernel, asked: Callable[[], Set[str]]) -> None:
        self._kernel = kernel
        self._asked = asked
        self._earlier: set[str] = set()  # the effects of this turn's earlier runs
        self._first_ending: Message | None = None
        self._was_refused = False  # the failure that follows is the kernel's doing, and not the handler's

    async def call(self, name: str, body: Message) -> Message:
        if name in ("commit", "fail") and not self._was_refused:
            self._check_ending(_ending(name, body))
        try:
            reply = await self._kernel.call(name, body)
        except Refused:
            self._was_refused, self._first_ending = True, None
            raise
        if name == "next":
            self._earlier, self._was_refused = set(self._kernel.turn.effects), False
        elif reply.get("finished") and self._may_interrupt():
            raise Fenced("replay")
        return reply

    def _may_interrupt(self) -> bool:
        turn = self._kernel.turn
        # Losing the pod in the midst of such work is OutcomeUnknown, however well the handler is written.
        if any(effect["args"].get("once") and key not in turn.finished for key, effect in turn.effects.items()):
            return False
        # A run that has not retraced the last may never do so. It goes on to its end, where that is reported.
        return self._first_ending is None and self._earlier <= self._asked()

    def _check_ending(self, ending: Message) -> None:
        effects, asked = self._kernel.turn.effects, self._asked()
        if dropped := [effect for key, effect in effects.items() if key not in asked]:
            first = dropped[0]
            instead = [e for key, e in effects.items() if key not in self._earlier and e["kind"] == first["kind"]]
            then = _call(instead[0]) if instead else "nothing like it"
            raise NotReplaySafe(_report("called", _call(first), then))
        if self._first_ending is None:
            self._first_ending = ending
            raise Fenced("replay")
        first, self._first_ending = self._first_ending, None
        for part, value in ending.items():
            if _json(first[part]) != _json(value):
                raise NotReplaySafe(_report(part, _json(first[part]), _json(value)))


def _ending(name: str, body: Message) -> Message:
    return {
        "ended in": "success" if name == "commit" else f"failure ({body['reason']})",
        "answered": body.get("answer"),
        "left the state": body.get("state", "unchanged"),
        # When an alarm is due may well depend on the time.
        "set alarms with the messages": [alarm["message"] for alarm in body.get("alarms", ())],
        "cancelled the alarms": body.get("cancelAlarms"),
    }


def _call(effect: Message) -> str:
    args = (f"{name}={_json(value)}" for name, value in effect["args"].items() if value is not None)
    return f"{effect['kind']}({', '.join(args)})"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _report(verb: str, first: str, replay: str) -> str:
    difference = f"  one run {verb}: {first[:1000]}\n  its replay {verb}: {replay[:1000]}"
    return f"the handler is not replay-safe\n{difference}\n{REMEDY}"

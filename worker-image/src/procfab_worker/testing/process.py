"""One process as the kernel keeps it: requests, turns, mailbox, children and alarms."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from procfab_worker import values
from procfab_worker.protocol import Message
from procfab_worker.testing import limits
from procfab_worker.testing.clock import Clock

MAX_SELF_WAKES = 10


@dataclass(eq=False)
class Request:
    id: str
    sender: str | None = None
    attempt: int = 1
    feedback: str | None = None
    open: bool = True
    turns: int = 0
    answer: Any = None
    output: dict[int, str] = field(default_factory=dict)  # by turn
    background: dict[str, Message | None] = field(default_factory=dict)  # each call's report, once it has one
    failure: Message | None = None


@dataclass(eq=False)
class Event:
    kind: str
    payload: Any
    request: Request | None  # None for an alarm that has outlived its request, and will open another
    due_at: float  # when it came, or the time that an alarm was set for


@dataclass
class OpenTurn:
    id: int
    event: Event
    request: Request
    effects: dict[str, Message] = field(default_factory=dict)
    finished: dict[str, Message] = field(default_factory=dict)
    journal_size: int = 0
    open_questions: int = 0
    is_over: bool = False

    def make_room(self, targets: int) -> None:
        """For one more effect."""
        if self.journal_size >= limits.MAX_JOURNAL:
            raise limits.Refusal(limits.JOURNAL_FULL)
        self.journal_size += limits.FOR_AN_EFFECT + limits.FOR_A_TARGET * targets

    def finish(self, key: str, **outcome: Any) -> None:
        if key in self.finished:
            return
        size = len(values.encode(outcome).decode())
        if self.journal_size + size > limits.MAX_JOURNAL and size > limits.FOR_AN_EFFECT:
            self.finish(key, error=limits.Refusal(limits.JOURNAL_FULL).error)
        else:
            self.journal_size += size
            self.finished[key] = {"key": key, "order": len(self.finished) + 1, **outcome}

    def finished_after(self, order: int) -> list[Message]:
        return list(self.finished.values())[order:]

    def emit(self, offset: int, text: str) -> None:
        output = self.request.output
        room = limits.MAX_OUTPUT_CHARS - sum(len(earlier) for turn, earlier in output.items() if turn != self.id)
        output[self.id] = (output[self.id][:offset] + text)[:room]


@dataclass(eq=False)
class Spawned:
    """A stand-in child. `phase` is Running until it ends."""

    name: str
    contract: str
    input: Any
    key: str | None
    budget: Any
    request: Request = field(repr=False)
    phase: str = "Running"
    reason: str = ""
    exit: Message | None = field(default=None, repr=False)
    watchers: list[Callable[[], None]] = field(default_factory=list, repr=False)


class Process:
    def __init__(self, clock: Clock, state: Message, *, resident: bool) -> None:
        self.clock = clock
        self.state = state
        self.resident = resident
        self.requests: list[Request] = []
        self.ended: list[Request] = []
        self.children: dict[str, Spawned] = {}
        self.alarms: dict[str, Event] = {}  # until their turn begins
        self.mailbox: list[Event] = []
        self._self_wakes = 0

    def open_request(self, sender: str | None = None, attempt: int = 1, feedback: str | None = None) -> Request:
        self.requests.append(Request(f"request-{len(self.requests) + 1}", sender, attempt, feedback))
        return self.requests[-1]

    def accept(self, input: Any, request: Request) -> None:
        self._self_wakes = 0
        self.mailbox.append(Event("input", input, request, self.clock.now))

    def take_event(self) -> tuple[Event, Request] | None:
        while self.mailbox:
            event = self.mailbox.pop(0)
            if event.kind == "alarm":
                del self.alarms[event.payload["id"]]
            if event.request:
                return event, event.request
            self._self_wakes += 1
            if self._self_wakes <= MAX_SELF_WAKES:
                return event, self.open_request()
        return None

    def end_child(self, child: Spawned, ending: Message) -> None:
        if child.exit is None:
            child.exit = {"name": child.name, "key": child.key, **ending}
            child.phase, child.reason = ending["phase"], ending["reason"]
            if child.request.open:
                self.mailbox.append(Event("exit", child.exit, child.request, self.clock.now))
            for watcher in child.watchers:
                watcher()

    def end_background_call(self, request: Request, id: str, report: Message) -> None:
        if request.open and id in request.background:
            request.background[id] = report
            self.alarms[id] = Event("alarm", {"id": id, "message": report, "isResult": True}, request, self.clock.now)
            self.mailbox.append(self.alarms[id])

    def terminate(self, child: Spawned, reason: str, message: str) -> None:
        self.end_child(child, {"phase": "Terminated", "reason": reason, "message": message, "result": None})

    def commit(self, request: Request, body: Message) -> None:
        """Raises `Refusal` before it changes anything."""
        self._check_alarms(body["alarms"], body["cancelAlarms"])
        self.state = body.get("state", self.state)
        read = set(body["read"])
        self.mailbox = [event for event in self.mailbox if event.kind != "exit" or event.payload["name"] not in read]
        for alarm in body["alarms"]:
            self._set_alarm(alarm, request)
        # Cancelling an alarm may leave another request with nothing to wait for.
        affected = [request, *(self._cancel_alarm(id) for id in body["cancelAlarms"])]
        if "answer" in body:
            request.answer = body["answer"]
            self._end(request)
        for other in affected:
            if other and other.open and not self._has_pending(other):
                self._end(other)

    def fail(self, request: Request, body: Message) -> None:
        request.failure = body | {"message": limits.printable(body["message"])}
        self._end(request)

    def _check_alarms(self, new: list[Message], cancelled: list[str]) -> None:
        limits.check_length(cancelled, "the list of cancelled alarms", limits.MAX_ALARM_CHANGES)
        for id in cancelled:
            limits.check_length(id, "an alarm's id")
        for count, alarm in enumerate(new, len(self.alarms)):
            limits.check_room_for_alarm(count, "the process")
            limits.check_value({"id": alarm["id"], "message": alarm["message"]}, "the alarm")

    def _set_alarm(self, alarm: Message, request: Request) -> None:
        def ring() -> None:
            if alarm["id"] in self.alarms:
                bisect.insort(self.mailbox, event, key=lambda each: each.due_at)

        due_at = alarm["at"] if "at" in alarm else self.clock.now + alarm["after"]
        event = Event("alarm", {"id": alarm["id"], "message": alarm["message"]}, request, due_at)
        self.alarms[alarm["id"]] = event
        if due_at < self.clock.now:  # it goes ahead of the events that came after that time
            ring()
        else:
            self.clock.call_at(due_at, ring)

    def _cancel_alarm(self, id: str) -> Request | None:
        event = self.alarms.pop(id, None)
        if event in self.mailbox:
            self.mailbox.remove(event)
        return event.request if event else None

    def _has_pending(self, request: Request) -> bool:
        if None in request.background.values():
            return True
        if any(event.request is request for event in (*self.mailbox, *self.alarms.values())):
            return True
        return any(child.request is request and child.exit is None for child in self.children.values())

    def _end(self, request: Request) -> None:
        request.open = False
        self.ended.append(request)
        for child in self.children.values():
            if child.request is request:
                self.terminate(child, "ParentEnded", "the request that spawned it has ended")
        for id, alarm in list(self.alarms.items()):
            if alarm.request is request and self.resident and "isResult" not in alarm.payload:
                alarm.request = None
            elif alarm.request is request:
                self._cancel_alarm(id)
        self.mailbox = [event for event in self.mailbox if event.request is not request]

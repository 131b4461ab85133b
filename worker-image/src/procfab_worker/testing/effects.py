"""The effects that the kernel carries out, with stand-ins in the place of all that is outside the process."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from procfab_worker import values
from procfab_worker.errors import Denied
from procfab_worker.protocol import Message
from procfab_worker.testing import limits, stand_ins
from procfab_worker.testing.limits import Refusal
from procfab_worker.testing.process import OpenTurn, Process, Request, Spawned


class StandInEffects:
    """Each method in `KINDS` finishes its effect, sets a timer that will, or raises `Refusal`."""

    def __init__(
        self,
        process: Process,
        children: Mapping[str, object],
        specialists: Mapping[str, object],
        tools: Mapping[str, object],
        person: object,
        *,
        has_parent: bool,
    ) -> None:
        self.tool_calls: list[tuple[str, Any]] = []
        self.questions: list[tuple[str, Any]] = []
        self.asked: list[tuple[str, Any]] = []
        self.parent_wakes: list[tuple[Any, float]] = []
        self._process = process
        self._clock = process.clock
        self._children = children
        self._specialists = specialists
        self._tools = tools
        self._person = person
        self._has_parent = has_parent
        self._parent_alarms: list[float] = []  # when each is due

    async def begin(self, turn: OpenTurn, effect: Message) -> None:
        await KINDS[effect["kind"]](self, turn, effect["key"], effect["args"])

    async def _spawn(self, turn: OpenTurn, key: str, args: Message) -> None:
        limits.check_length(args["contract"], "contract")
        limits.check_budget(args["budget"] or {})
        stand_in = _granted(self._children, args["contract"], "children")
        limits.check_spawn_key(args["key"])
        child = self._child_with_key(turn.request, args) or await self._start_child(turn.request, stand_in, args)
        turn.finish(key, value={"name": child.name})

    def _child_with_key(self, request: Request, args: Message) -> Spawned | None:
        for child in self._process.children.values() if args["key"] else ():
            if child.request is request and child.key == args["key"]:
                # `==` takes 1 for 1.0 and for True.
                if values.digest([child.contract, child.input]) != values.digest([args["contract"], args["input"]]):
                    raise Refusal(f'the key "{child.key}" already names a child with another contract or input')
                return child
        return None

    async def _start_child(self, request: Request, stand_in: object, args: Message) -> Spawned:
        contract, input = args["contract"], args["input"]
        seconds, ending = await stand_ins.play(stand_in, input, contract, "every request was answered")
        name = f"{contract}-{len(self._process.children) + 1}"
        child = self._process.children[name] = Spawned(name, contract, input, args["key"], args["budget"], request)
        self._clock.call_later(seconds, lambda: self._process.end_child(child, ending))
        return child

    async def _terminate(self, turn: OpenTurn, key: str, args: Message) -> None:
        child = self._own_child(turn, args["child"])
        turn.finish(key, value=None)  # before any `gather` that the exit finishes
        self._process.terminate(child, "Requested", "its parent terminated it")

    async def _wake_parent(self, turn: OpenTurn, key: str, args: Message) -> None:
        if not self._has_parent:
            raise Refusal("the process was not spawned by a parent, so it has none to wake; a child is Ephemeral")
        self._parent_alarms = [due for due in self._parent_alarms if due > self._clock.now]
        limits.check_room_for_alarm(len(self._parent_alarms), "the parent")
        limits.check_value({"id": "0" * 32, "message": args["message"]}, "the alarm")
        self._parent_alarms.append(self._clock.now + args["after"])
        self.parent_wakes.append((args["message"], args["after"]))
        turn.finish(key, value=None)

    async def _gather(self, turn: OpenTurn, key: str, args: Message) -> None:
        limits.check_length(args["children"], "children", limits.MAX_GATHERED)
        children = [self._own_child(turn, name) for name in args["children"]]

        def check() -> None:
            if all(child.exit for child in children):
                turn.finish(key, value=[child.exit for child in children])

        def time_out() -> None:
            for child in () if turn.is_over else children:
                self._process.terminate(child, "DeadlineExceeded", "its parent's gather timed out")

        for child in children:
            child.watchers.append(check)
        if args["timeout"] is not None:
            self._clock.call_later(args["timeout"], time_out)
        check()

    def _own_child(self, turn: OpenTurn, name: str) -> Spawned:
        child = self._process.children.get(name)
        if child is None or child.request is not turn.request:
            raise Refusal(f'"{name}" is not a child of this request')
        return child

    async def _sleep(self, turn: OpenTurn, key: str, args: Message) -> None:
        self._clock.call_later(args["seconds"], lambda: turn.finish(key, value=None))

    async def _ask(self, turn: OpenTurn, key: str, args: Message) -> None:
        limits.check_length(name := args["specialist"], "specialist")
        stand_in = _granted(self._specialists, name, "specialists")
        seconds, ending = await stand_ins.play(stand_in, args["input"], name, "the request was answered")
        self.asked.append((name, args["input"]))
        self._clock.call_later(seconds, lambda: turn.finish(key, value={"name": name, "key": None, **ending}))

    async def _tool(self, turn: OpenTurn, key: str, args: Message) -> None:
        limits.check_length(args["server"], "server")
        limits.check_length(args["tool"], "tool")
        name, patience = f"{args['server']}/{args['tool']}", args["backgroundAfter"]
        seconds, outcome = await stand_ins.play_tool(_granted(self._tools, name, "tools"), args["arguments"], name)
        self.tool_calls.append((name, args["arguments"]))
        # No real call is over in no time.
        if patience is None or (patience > 0 and seconds <= patience):
            self._clock.call_later(seconds, lambda: turn.finish(key, **outcome))
            return
        id, report = f"call-{len(self.tool_calls)}", {"server": args["server"], "tool": args["tool"], **outcome}

        def move_to_background() -> None:
            if not turn.is_over:  # otherwise nothing waits for the call any more
                turn.request.background[id] = None
                turn.finish(key, value={"background": id})

        self._clock.call_later(patience, move_to_background)
        self._clock.call_later(seconds, lambda: self._process.end_background_call(turn.request, id, report))

    async def _poll(self, turn: OpenTurn, key: str, args: Message) -> None:
        id, reports = args["call"], turn.request.background
        if id not in reports or (reports[id] is not None and id not in self._process.alarms):
            raise Refusal(f'"{id}" is no background call of this request, or its result was delivered')
        turn.finish(key, value=reports[id])

    async def _escalate(self, turn: OpenTurn, key: str, args: Message) -> None:
        question, options = args["question"], args["options"]
        limits.check_length(question, "question", limits.MAX_QUESTION_CHARS)
        limits.check_length(options or (), "options", limits.MAX_OPTIONS)
        limits.check_value(args, "the question")
        if turn.open_questions >= limits.MAX_OPEN_QUESTIONS:
            raise Refusal(f"{turn.open_questions} decisions are waiting for a person already, which is the limit")
        if self._person is None:
            raise Refusal("there is nobody to ask; give the Harness a stand-in as `person`", Denied)
        seconds, outcome = await stand_ins.play_person(self._person, question, options)
        self.questions.append((question, options))
        turn.open_questions += 1

        def decide() -> None:
            turn.open_questions -= 1
            turn.finish(key, **outcome)

        self._clock.call_later(seconds, decide)


KINDS: dict[str, Callable[[StandInEffects, OpenTurn, str, Message], Awaitable[None]]] = {
    "spawn": StandInEffects._spawn,
    "terminate": StandInEffects._terminate,
    "wakeParent": StandInEffects._wake_parent,
    "gather": StandInEffects._gather,
    "sleep": StandInEffects._sleep,
    "ask": StandInEffects._ask,
    "tool": StandInEffects._tool,
    "escalate": StandInEffects._escalate,
    "poll": StandInEffects._poll,
}


def _granted(table: Mapping[str, object], name: str, argument: str) -> object:
    if name not in table:
        raise Refusal(f'"{name}" is not granted; give the Harness a stand-in for it in `{argument}`', Denied)
    return table[name]

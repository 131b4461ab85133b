"""`ctx`: all that a handler is told, and all that it can do. See docs/writing-workers.md."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from typing import TYPE_CHECKING, Any, BinaryIO

from procfab_worker import durations, kube, raised, values
from procfab_worker.chat import Models
from procfab_worker.durations import Duration
from procfab_worker.effects import MAX_NAME_CHARS, Effects
from procfab_worker.errors import ChildFailed, Deadlock, Invalid
from procfab_worker.files import Files
from procfab_worker.kube import KubeApi
from procfab_worker.protocol import Message
from procfab_worker.replies import BackgroundCall, Reply, ToolResult

if TYPE_CHECKING:
    from pathlib import Path

    from procfab_worker.workspace.access import Shell, Workspace


@dataclass(frozen=True)
class Exit:
    """How a child ended."""

    name: str
    key: str | None
    phase: str
    reason: str
    message: str
    result: Any

    @property
    def ok(self) -> bool:
        return self.phase == "Succeeded"

    @classmethod
    def parse(cls, exit: Message) -> "Exit":
        message = exit.get("message") or ""
        return cls(exit["name"], exit.get("key"), exit["phase"], exit["reason"], message, exit.get("result"))


@dataclass(frozen=True)
class Alarm:
    id: str
    message: Any
    is_result: bool = False  # it is the end of the background call with this id

    def result(self) -> ToolResult:
        """The result of that call. Raises what `call_tool` would have."""
        if not self.is_result:
            raise Invalid(f'alarm "{self.id}" is not the end of a background call; check alarm.is_result')
        return _reported(self.message)


def _reported(report: Message) -> ToolResult:
    if report.get("error"):
        raise raised.rebuild(report["error"], "")
    return ToolResult(report["value"])


@dataclass(frozen=True)
class Document:
    name: str
    description: str | None
    on_demand: bool


class Child:
    """A process that this one spawned."""

    def __init__(self, ctx: "Context", name: str, key: str | None) -> None:
        self.name = name
        self.key = key
        self._ctx = ctx

    def __repr__(self) -> str:
        return f"Child({self.name!r})"

    async def result(self) -> Any:
        """Wait for its answer. Raises `ChildFailed` if it ends without one."""
        (exit,) = await self._ctx.gather([self])
        if not exit.ok:
            raise ChildFailed(exit)
        return exit.result

    async def terminate(self) -> None:
        """Stop it, and its descendants. Its exit arrives like any other."""
        self._ctx._effects.refuse_in_step("child.terminate")
        await self._ctx._effects.in_kernel("terminate", {"child": self.name})


@dataclass
class Changes:
    """What takes effect only if the turn commits."""

    read: dict[str, None] = field(default_factory=dict)  # an ordered set
    alarms: list[Message] = field(default_factory=list)
    cancelled_alarms: list[str] = field(default_factory=list)


class Context:
    def __init__(
        self,
        hello: Message,
        turn: Message,
        effects: Effects,
        changes: Changes,
        kube_api: KubeApi,
        models: Models,
        files: Files,
        report: Callable[[str], None],
        emit: Callable[[str], None],
        workspace: "Workspace | None",
    ) -> None:
        self.name: str = turn["name"]
        self.namespace: str = hello["namespace"]
        self.task: str = hello["task"]
        self.rules: list[str] = list(hello["rules"])
        self.documents: dict[str, str] = dict(hello["documents"])
        self.document_info = [Document(d["name"], d["description"], d["onDemand"]) for d in hello["documentInfo"]]
        self.output_schema: Message | None = values.copy(turn.get("outputSchema") or hello["outputSchema"])
        self.type: str = turn["type"]
        self.resident: bool = turn["resident"]
        self.request: str = turn["request"]
        self.open_requests: list[str] = list(turn["openRequests"])
        self.sender: str | None = turn["sender"]
        self.attempt: int = turn["attempt"]
        self.feedback: str | None = turn["feedback"]
        self.state: dict[str, Any] = values.copy(turn["state"] or {})
        self.shell: Shell | None = workspace.shell if workspace else None  # only the built-in agent can have one
        self._workspace = workspace
        self._turn = turn["id"]
        self._effects = effects
        self._changes = changes
        self._kube_api = kube_api
        self._models = models
        self._files = files
        self._report = report
        self._emit = emit

    @property
    def budget_warning(self) -> str | None:
        """Which budget is 80% spent, as of the last call that was awaited."""
        return self._effects.warning

    async def spawn(
        self, contract: str, input: object = None, *, key: str | None = None, budget: dict[str, Any] | None = None
    ) -> Child:
        """Start a child. With a `key`, a retry of this request finds one that succeeded rather than run it again."""
        self._effects.refuse_in_step("ctx.spawn")
        if budget is not None and not isinstance(budget, dict):
            raise Invalid(f'budget is {budget!r}; use a dict, like {{"tokens": 50000}}')
        args = {
            "contract": self._name(contract, "contract"),
            "input": self._json(input, "input"),
            "key": None if key is None else self._name(key, "key"),
            "budget": self._json(budget, "budget"),
        }
        spawned = await self._effects.in_kernel("spawn", args)
        return Child(self, spawned["name"], key)

    async def gather(self, children: Iterable[Child | str], *, timeout: Duration | None = None) -> list[Exit]:
        """Wait until all have ended, and return their exits in order. A timeout terminates those still running."""
        self._effects.refuse_in_step("ctx.gather")
        if isinstance(children, str) or not isinstance(children, Iterable):
            raise Invalid(f"children is {children!r}; use a list of children")
        names = [self._child_name(child, f"children[{index}]") for index, child in enumerate(children)]
        seconds = None if timeout is None else durations.seconds(timeout, "timeout")
        if not names:
            return []
        exits = await self._effects.in_kernel("gather", {"children": names, "timeout": seconds})
        self._changes.read.update(dict.fromkeys(names))
        return [Exit.parse(exit) for exit in exits]

    async def ask(self, specialist: str, input: object = None) -> Any:
        """Send a request to a Specialist and return its answer. Raises `Denied`, `Deadlock` or `ChildFailed`."""
        self._effects.refuse_in_step("ctx.ask")
        args = {"specialist": self._name(specialist, "specialist"), "input": self._json(input, "input")}
        exit = Exit.parse(await self._effects.in_kernel("ask", args))
        if exit.ok:
            return exit.result
        if exit.reason == "Deadlock":
            raise Deadlock(exit.message or f'asking "{specialist}" would close a cycle of waits')
        raise ChildFailed(exit)

    async def escalate(self, question: str, *, options: Iterable[str] | None = None) -> Any:
        """Ask a person, and return the answer. Raises `Denied` if they refuse, or nobody answers in time."""
        self._effects.refuse_in_step("ctx.escalate")
        if options is not None:
            if isinstance(options, str) or not isinstance(options, Iterable):
                raise Invalid(f"options is {options!r}; use a list of strings")
            options = [self._name(option, f"options[{index}]") for index, option in enumerate(options)]
        args = {"question": self._name(question, "question"), "options": options or None}
        return await self._effects.in_kernel("escalate", args)

    async def step(self, key: str, fn: Callable[[], object], *, idempotent: bool = True) -> Any:
        """Call `fn` once in this turn. A replay is given its value, or its exception, without calling it."""
        self._effects.refuse_in_step("ctx.step")
        key = self._name(key, "key")
        if not callable(fn):
            raise Invalid(f'step "{key}" needs a function, not a {type(fn).__name__}; write `lambda: work(...)`')
        short = key if len(key) <= MAX_NAME_CHARS else f"{key[:MAX_NAME_CHARS]}#{values.digest(key)}"
        return await self._effects.in_pod(f"step:{short}", "step", key, fn, once=not idempotent)

    async def sleep(self, duration: Duration) -> None:
        """Wait, without a pod if it is long."""
        self._effects.refuse_in_step("ctx.sleep")
        await self._effects.in_kernel("sleep", {"seconds": durations.seconds(duration, "duration")})

    def set_alarm(self, when: Duration | datetime, message: object = None) -> str:
        """Have `on_alarm` called at a time, or a duration after this turn commits. Returns the alarm's id."""
        self._effects.refuse_in_step("ctx.set_alarm")
        id = f"{self._turn}.{len(self._changes.alarms) + 1}"
        self._changes.alarms.append(
            {"id": id, "message": self._json(message, "message"), **durations.due(when, "when")}
        )
        return id

    def cancel_alarm(self, id: str) -> None:
        self._effects.refuse_in_step("ctx.cancel_alarm")
        self._changes.cancelled_alarms.append(self._name(id, "id"))

    async def wake_parent(self, message: object = None, *, after: Duration = 0) -> None:
        """Set an alarm on the parent."""
        self._effects.refuse_in_step("ctx.wake_parent")
        args = {"message": self._json(message, "message"), "after": durations.seconds(after, "after")}
        await self._effects.in_kernel("wakeParent", args)

    async def capabilities(self) -> Any:
        """The models, tools, delegates, specialists and Kubernetes rules that the contract grants."""
        return await self._models.capabilities()

    async def chat(
        self,
        /,
        messages: str | list[Message],
        *,
        model: str | None = None,
        stream: bool = False,
        patience: Duration = 0,
        **options: Any,
    ) -> Reply:
        """Call a model, in the shapes of OpenAI's chat API whichever it speaks. `stream` emits the text as it comes.

        `patience` is how long to wait for a provider that is unavailable. The option `prompt_cache=True` has the
        prompt cached by a provider that does so only on request.
        """
        name = None if model is None else self._name(model, "model")
        return await self._models.chat(messages, name, stream, durations.seconds(patience, "patience"), options)

    def retract(self, reply: Reply) -> None:
        """Take what a streamed reply said out of the request's output."""
        if not self._effects.closed:
            self._models.retract(reply)

    async def call_tool(
        self, server: str, tool: str, arguments: Message | None = None, *, background_after: Duration | None = None
    ) -> ToolResult | BackgroundCall:
        """Call an MCP tool, once. With `background_after`, stop waiting after so long and let the call go on."""
        self._effects.refuse_in_step("ctx.call_tool")
        if arguments is not None and not isinstance(arguments, dict):
            raise Invalid(f"arguments has type {type(arguments).__name__}; use a dict")
        patience = None if background_after is None else durations.seconds(background_after, "background_after")
        args = {
            "server": self._name(server, "server"),
            "tool": self._name(tool, "tool"),
            "arguments": self._json(arguments or {}, "arguments"),
            "backgroundAfter": patience,
        }
        value = await self._effects.in_kernel("tool", args)
        return BackgroundCall(value["background"]) if value.keys() == {"background"} else ToolResult(value)

    async def poll(self, call: BackgroundCall | str) -> ToolResult | None:
        """The result of a background call, or None while it runs. A result taken here does not come as an alarm."""
        self._effects.refuse_in_step("ctx.poll")
        id = call.id if isinstance(call, BackgroundCall) else self._name(call, "call")
        report = await self._effects.in_kernel("poll", {"call": id})
        if report is None:
            return None
        self.cancel_alarm(id)
        return _reported(report)

    async def kube(
        self, method: str, path: str, body: object = None, *, accept: str | None = None, content_type: str | None = None
    ) -> Any:
        """Call the Kubernetes API with this pod's rights. Returns JSON or text, or raises `KubeError`."""
        media = {name: type for name, type in (("accept", accept), ("content_type", content_type)) if type is not None}
        return await kube.call(self._effects, self._kube_api, method, path, body, media)

    async def put_file(self, content: str | PathLike[str] | bytes | BinaryIO, name: str | None = None) -> Message:
        """Store a file, from a path or from bytes. Returns its reference, for an answer, an input or the state."""
        return await self._files.put(content, name)

    async def get_file(self, reference: Message) -> "Path":
        """Fetch a file into this pod. Raises `Denied` unless this process made it, or was given it."""
        return await self._files.get(reference)

    @property
    def skills(self) -> dict[str, str]:
        """The description of each skill, by name. Only the built-in agent can have any."""
        return self._workspace.skills if self._workspace else {}

    async def load_skill(self, name: str, file: str | None = None) -> str:
        """A skill's instructions, or another of its files."""
        if (workspace := self._workspace) is None or name not in self.skills:
            raise Invalid(f'there is no skill "{name}"; choose one of {", ".join(self.skills)}')
        return str(await self.step(f"skill {name} {values.digest(file)}", lambda: workspace.load_skill(name, file)))

    def progress(self, text: object) -> None:
        """Set the status line."""
        if not self._effects.closed:
            self._report(str(text))

    def emit(self, text: object) -> None:
        """Add a piece to the request's streamed output."""
        if not self._effects.closed:
            self._emit(str(text))

    def _json(self, value: object, name: str) -> Any:
        return values.checked(value, name, self._effects.limits)

    def _name(self, value: object, name: str) -> str:
        if not isinstance(value, str) or not value or "\0" in value:
            raise Invalid(f"{name} is {value!r}; use a string that is not empty and has no NUL")
        return str(self._json(value, name))

    def _child_name(self, child: object, name: str) -> str:
        if not isinstance(child, Child | str):
            raise Invalid(
                f"{name} has type {type(child).__name__}; use what `await ctx.spawn(...)` returns, or its name"
            )
        return child.name if isinstance(child, Child) else self._name(child, name)

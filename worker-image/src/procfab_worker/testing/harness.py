"""The test's handle on a process: the real runtime, run against a kernel in memory."""

import asyncio
import contextlib
import math
import tempfile
import textwrap
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from procfab_worker import durations, values
from procfab_worker.context import Alarm
from procfab_worker.durations import Duration
from procfab_worker.files import Copies
from procfab_worker.host import Host
from procfab_worker.protocol import Fenced, Link, Message
from procfab_worker.runners.python import PythonRunner
from procfab_worker.runtime import Worker
from procfab_worker.testing.clock import Clock
from procfab_worker.testing.effects import StandInEffects
from procfab_worker.testing.kernel import Kernel
from procfab_worker.testing.process import Process, Request, Spawned
from procfab_worker.testing.replay import Replayer
from procfab_worker.testing.stand_ins import StandInGateway, StandInKube
from procfab_worker.testing.storage import StandInStorage

T = TypeVar("T")


class RequestFailed(Exception):
    """A turn failed, and its request with it."""

    def __init__(self, reason: str, message: str, log_tail: str) -> None:
        super().__init__(reason, message, log_tail)
        self.reason = reason
        self.message = message
        self.log_tail = log_tail

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}\n\n{self.log_tail}"


class Harness:
    """One process, running `handler`: a module, a module's name, a `Path`, or source code.

    `children`, `specialists` and `tools` map names to stand-ins: a value, a function of the input, `Succeeds` or
    `Fails`. With `replay`, the pod is lost at every await, and code that is not replay-safe raises `NotReplaySafe`.
    """

    def __init__(
        self,
        handler: ModuleType | Path | str,
        *,
        children: Mapping[str, object] | None = None,
        specialists: Mapping[str, object] | None = None,
        kube: Mapping[str, object] | Callable[[str, str, Any], object] | None = None,
        models: Mapping[str, object] | None = None,
        tools: Mapping[str, object] | None = None,
        person: object = None,
        capabilities: Message | None = None,
        type: str | None = None,
        resident: bool = False,
        replay: bool = False,
        state: Message | None = None,
        name: str = "test",
        namespace: str = "default",
        task: str = "",
        rules: Sequence[str] = (),
        documents: Mapping[str, str] | None = None,
        on_demand: Mapping[str, str] | None = None,
        output_schema: Message | None = None,
        now: datetime | str | None = None,
    ) -> None:
        limits = values.Limits()
        children, specialists, tools, on_demand = children or {}, specialists or {}, tools or {}, on_demand or {}
        resident = resident or type == "Specialist"
        hello: Message = {
            "namespace": namespace,
            "task": task,
            "rules": list(rules),
            "documents": dict(documents or {}),
            "documentInfo": [
                {"name": each, "description": on_demand.get(each), "onDemand": each in on_demand}
                for each in documents or ()
            ],
            "outputSchema": output_schema,
            "secrets": {"env": [], "files": []},
            "limits": {"valueBytes": limits.value_bytes, "depth": limits.depth},
        }
        self._load = _loader(handler)
        self._replay = replay
        self._started = float(int(time.time())) if now is None else durations.unix_time(now, "now")
        self._clock = Clock(self._started)
        self._process = Process(self._clock, values.checked(state or {}, "state", limits), resident=resident)
        identity = {"name": name, "type": type or ("Scoped" if resident else "Ephemeral"), "resident": resident}
        may_be_child = identity["type"] == "Ephemeral"
        self._effects = StandInEffects(self._process, children, specialists, tools, person, has_parent=may_be_child)
        self._kernel = Kernel(self._process, identity, hello, self._effects)
        granted = _capabilities(children, specialists, tools) | {"escalate": person is not None}
        self._gateway = StandInGateway(models or {}, granted | (capabilities or {}))
        self._kube = StandInKube(kube or {})
        self._storage = StandInStorage()
        self._progress: dict[object, list[str]] = {}

    def file(self, content: bytes | Path, name: str | None = None) -> Message:
        """A reference that the process may read: for an input, or for a stand-in to answer with."""
        if isinstance(content, Path):
            return self._storage.add(name or content.name, content.read_bytes())
        return self._storage.add(name or "file", content)

    def read(self, reference: Message) -> bytes:
        """The bytes of a file, such as one in an answer."""
        return self._storage.read(reference["$file"])

    def send(
        self, input: object = None, *, sender: str | None = None, attempt: int = 1, feedback: str | None = None
    ) -> Any:
        """Open a request and let time pass until it ends. Returns its answer, or raises `RequestFailed`."""
        return _block_on(self.send_async(input, sender=sender, attempt=attempt, feedback=feedback), "send")

    def advance(self, duration: Duration) -> list[Any]:
        """Let time pass, and return the answers to the requests that a resident's alarms open meanwhile."""
        return _block_on(self.advance_async(duration), "advance")

    async def send_async(
        self, input: object = None, *, sender: str | None = None, attempt: int = 1, feedback: str | None = None
    ) -> Any:
        if self._process.ended and not self._process.resident:
            raise RuntimeError("the process ended with its first request; pass resident=True to send it more")
        request = self._process.open_request(sender, attempt, feedback)
        self._process.accept(values.checked(input, "input", values.Limits()), request)
        await self._run(lambda: not request.open, math.inf)
        return request.answer

    async def advance_async(self, duration: Duration) -> list[Any]:
        horizon = self._clock.now + durations.seconds(duration, "duration")
        ended = await self._run(lambda: False, horizon)
        self._clock.now = max(self._clock.now, horizon)
        return [request.answer for request in ended]

    @property
    def state(self) -> Message:
        """As last committed."""
        return self._process.state

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.now, UTC)

    @property
    def elapsed(self) -> timedelta:
        return timedelta(seconds=self._clock.now - self._started)

    @property
    def answers(self) -> list[Any]:
        """Of every request that has succeeded, those that alarms opened included."""
        return [request.answer for request in self._process.ended if not request.failure]

    @property
    def spawned(self) -> list[Spawned]:
        return list(self._process.children.values())

    @property
    def asked(self) -> list[tuple[str, Any]]:
        """Each specialist's name, and its input."""
        return self._effects.asked

    @property
    def alarms(self) -> list[Alarm]:
        """Those that are yet to be delivered."""
        return [Alarm(*event.payload.values()) for event in self._process.alarms.values()]

    @property
    def parent_wakes(self) -> list[tuple[Any, float]]:
        """Each message, and its delay in seconds."""
        return self._effects.parent_wakes

    @property
    def kube_calls(self) -> list[tuple[str, str, Any]]:
        """Each method, path and body."""
        return self._kube.calls

    @property
    def chats(self) -> list[Message]:
        """Each request to a model: `model`, `messages` and the options."""
        return self._gateway.chats

    @property
    def tool_calls(self) -> list[tuple[str, Any]]:
        """Each `server/tool`, and its arguments."""
        return self._effects.tool_calls

    @property
    def questions(self) -> list[tuple[str, Any]]:
        """Each question to a person, and its options."""
        return self._effects.questions

    @property
    def output(self) -> str:
        """What the latest request has emitted."""
        return "".join(text for request in self._process.requests[-1:] for text in request.output.values())

    @property
    def progress(self) -> list[str]:
        return [text for texts in self._progress.values() for text in texts]

    async def _run(self, is_done: Callable[[], bool], horizon: float) -> list[Request]:
        """Start pods until one is fenced between turns. Return the requests that ended."""
        self._kernel.is_done, self._kernel.horizon = is_done, horizon
        already_ended = len(self._process.ended)
        replayer = Replayer(self._kernel, lambda: worker.turn.journal.asked if worker.turn else set())
        link: Link = replayer if self._replay else self._kernel
        while True:
            host = _RecordingHost(link, self._progress)
            with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Fenced):  # a pod's files go with it
                copies, kube, gateway = Copies(self._storage, folder), self._kube, self._gateway
                worker = Worker(link, host=host, kube=kube, gateway=gateway, copies=copies, load=lambda _: self._load())
                await worker.run()
            if not self._kernel.in_turn:
                break
        ended = self._process.ended[already_ended:]
        for request in ended:
            if failure := request.failure:
                raise RequestFailed(failure["reason"], failure["message"], failure["logTail"])
        return ended


class _RecordingHost(Host):
    """Keeps every progress text, but only those of a turn's last run."""

    def __init__(self, link: Link, texts: dict[object, list[str]]) -> None:
        super().__init__(link)
        self._texts = texts

    def set_turn(self, turn: object) -> None:
        super().set_turn(turn)
        self._texts[turn] = []

    def progress(self, text: str) -> None:
        self._texts[self._turn].append(text)


def _capabilities(children: Iterable[str], specialists: Iterable[str], tools: Iterable[str]) -> Message:
    pairs = (name.partition("/")[::2] for name in tools)
    return {
        "tools": [{"server": s, "name": n, "description": "", "inputSchema": {"type": "object"}} for s, n in pairs],
        "toolInstructions": [],
        "toolErrors": [],
        "delegates": [{"name": name, "task": None, "inputSchema": None} for name in children],
        "specialists": [{"name": name, "task": None, "inputSchema": None} for name in specialists],
        "kubernetes": [],
        "fallbackModels": [],
        "agent": {"parameters": {}, "without": [], "patience": 300},
    }


def _loader(handler: ModuleType | Path | str) -> Callable[[], PythonRunner]:
    if isinstance(handler, ModuleType):
        return lambda: PythonRunner(lambda: handler, f'module "{handler.__name__}"')
    if not isinstance(handler, Path | str):
        raise TypeError(f"the handler is {handler!r}; pass the module that holds on_input, its name, path or source")
    if isinstance(handler, Path) or (handler.endswith(".py") and "\n" not in handler):
        source = Path(handler).read_text(encoding="utf-8")
        return lambda: PythonRunner.from_script(source, str(handler))
    if all(part.isidentifier() for part in handler.split(".")):
        return lambda: PythonRunner.from_handler(handler)
    return lambda: PythonRunner.from_script(textwrap.dedent(handler))


def _block_on(coroutine: Coroutine[Any, Any, T], method: str) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        coroutine.close()
        raise RuntimeError(f"an async test must use `await harness.{method}_async(...)`")
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # leaves the thread's own loop in place
        return runner.run(coroutine)

"""What a test puts in the place of children, specialists, people, tools, models and the Kubernetes API."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from procfab_worker import durations, values
from procfab_worker.durations import Duration
from procfab_worker.errors import Denied, KubeError
from procfab_worker.gateway import Listener
from procfab_worker.gateway.draft import Draft, DraftCall
from procfab_worker.protocol import Message


@dataclass(frozen=True)
class Succeeds:
    """Answers with `result`, or with what that function makes of the input, once `after` has passed."""

    result: Any = None
    _: KW_ONLY
    after: Duration = 0


@dataclass(frozen=True)
class Fails:
    """Ends without an answer once `after` has passed."""

    message: str = ""
    _: KW_ONLY
    reason: str = "WorkerError"
    phase: str = "Failed"
    after: Duration = 0


class Calls:
    """A model's reply that calls a tool. A list of them calls several at once."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        self.tool = tool
        self.arguments = arguments


async def play(stand_in: object, input: Any, name: str, success: str = "") -> tuple[float, Message]:
    """How long a stand-in takes over `input`, and how it ends. `success` is the message if it answers."""
    ending = await _resolve(stand_in, input)
    if isinstance(ending, Fails):
        exit = {"phase": ending.phase, "reason": ending.reason, "message": ending.message, "result": None}
    else:
        ending = ending if isinstance(ending, Succeeds) else Succeeds(ending)
        result = await _resolve(ending.result, input)
        result = values.checked(result, f'the result of stand-in "{name}"', values.Limits())
        exit = {"phase": "Succeeded", "reason": "Completed", "message": success, "result": result}
    return durations.seconds(ending.after, "after"), exit


async def play_tool(stand_in: object, arguments: Message, name: str) -> tuple[float, Message]:
    """How long a stand-in tool takes, and its outcome. A value that is not MCP's result is made into one."""
    seconds, exit = await play(stand_in, arguments, name)
    if exit["phase"] != "Succeeded":
        type = exit["reason"] if exit["reason"] in ("Denied", "OutcomeUnknown") else "ToolError"
        return seconds, {"error": {"type": type, "message": exit["message"]}}
    result = exit["result"]
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        return seconds, {"value": result}
    text = result if isinstance(result, str) else json.dumps(result)
    structured = {"structuredContent": result} if isinstance(result, dict) else {}
    return seconds, {"value": {"content": [{"type": "text", "text": text}], **structured}}


async def play_person(stand_in: object, question: str, options: list[str] | None) -> tuple[float, Message]:
    """How long a stand-in person takes, and the outcome. To approve with no answer is to say True."""
    seconds, exit = await play(stand_in, question, "person")
    if exit["phase"] != "Succeeded":
        return seconds, {"error": {"type": "Denied", "message": exit["message"]}}
    answer = exit["result"]
    if options and answer not in options:
        raise AssertionError(f"`person` answered {answer!r}, but a person can only choose one of {options}")
    return seconds, {"value": True if answer is None else answer}


class StandInGateway:
    """Each model is a list of replies to give in order, a function of the request, or one reply for every call."""

    def __init__(self, models: Mapping[str, object], capabilities: Message) -> None:
        self.chats: list[Message] = []
        self._models = models
        limits = {"contextWindow": None, "maxOutputTokens": None}
        listed = [{"name": name, "api": "OpenAI", "dialect": "Auto", "model": name, **limits} for name in models]
        self._capabilities = {"models": listed} | capabilities

    async def capabilities(self) -> Message:
        return self._capabilities

    async def time_left(self) -> float | None:
        return None

    async def chat(
        self, model: Message, request: Message, listener: Listener | None, *, brief: bool = False
    ) -> Message:
        name = model["name"]
        if name not in self._models:
            raise Denied(f'model "{name}" is not granted; give the Harness a stand-in for it in `models`')
        stand_in, earlier = self._models[name], sum(chat["model"] == name for chat in self.chats)
        self.chats.append(request := request | {"model": name})
        if isinstance(stand_in, list):
            if earlier >= len(stand_in):
                raise AssertionError(f'model "{name}" was called more often than it has replies ({len(stand_in)})')
            stand_in = stand_in[earlier]
        reply = await _resolve(stand_in, request)
        if isinstance(reply, Exception):
            raise reply
        draft = Draft(listener)
        for part in reply if isinstance(reply, list) else [reply]:
            if isinstance(part, Calls):
                id = f"call_{len(self.chats)}_{len(draft.calls) + 1}"
                draft.calls.append(DraftCall(id, part.tool, json.dumps(part.arguments)))
            else:
                draft.say(part if isinstance(part, str) else json.dumps(part))
        draft.is_whole = True
        return draft.finish() | {"model": name}


class StandInKube:
    """Answers from a table keyed like `"GET /api/v1/nodes"`, or from a function of method, path and body."""

    def __init__(self, answers: Mapping[str, object] | Callable[[str, str, Any], object]) -> None:
        self.calls: list[tuple[str, str, Any]] = []
        self._answers = answers

    async def __call__(self, method: str, path: str, body: Any, /, **media: str) -> Any:
        self.calls.append((method, path, values.copy(body)))
        if callable(self._answers):
            answer = await _resolve(self._answers, method, path, body)
        elif (name := f"{method} {path}") in self._answers:
            answer = await _resolve(self._answers[name], body)
        else:
            raise KubeError(404, f'the test has no stand-in for "{name}"')
        if isinstance(answer, Exception):
            raise answer
        return values.copy(answer)


async def _resolve(stand_in: object, *arguments: Any) -> object:
    answer = stand_in(*values.copy(arguments)) if callable(stand_in) else stand_in
    return await answer if inspect.isawaitable(answer) else answer

"""What a profile is: the rules by which a provider refuses a request, and the way that it answers."""

import json
import secrets
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from e2e.harness.scripted import answers
from e2e.harness.scripted.cache import Block, PrefixCache, tokens

CHAT, RESPONSES, MESSAGES = "completions", "responses", "messages"
USAGE = {"input": 10, "cached": 0, "written": 0, "output": 5}
REASONING_TOKENS = 20


@dataclass(frozen=True)
class Request:
    path: str
    body: dict
    headers: dict

    @property
    def dialect(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def messages(self) -> list[dict]:
        """In Responses, the items of the input."""
        given = self.body["input" if self.dialect == RESPONSES else "messages"]
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def functions(self) -> list[dict]:
        """In Responses, also those in a namespace or in an item of the input."""
        tools = self.body.get("tools") or ()
        if self.dialect != RESPONSES:
            return [tool["function"] if self.dialect == CHAT else tool for tool in tools]
        tools = [*tools, *(tool for item in self.messages for tool in item.get("tools", ()))]
        return [each for tool in tools if tool.get("type") != "tool_search" for each in tool.get("tools", [tool])]

    @property
    def tool_calls(self) -> Iterator[tuple[str, dict]]:
        """Those in the messages of a chat, each with its path."""
        for m, message in enumerate(self.messages):
            for c, call in enumerate(message.get("tool_calls") or ()):
                yield f"messages[{m}].tool_calls[{c}]", call

    @property
    def unpaired(self) -> tuple[list[str], list[str]]:
        """In a chat, the ids of calls whose results do not follow them, and of results that follow no such call."""
        unanswered, unasked, waiting = [], [], []
        for message in self.messages:
            if message["role"] != "tool":
                unanswered += waiting
                waiting = [call["id"] for call in message.get("tool_calls") or ()]
            elif message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                unasked.append(message["tool_call_id"])
        return unanswered + waiting, unasked


@dataclass(frozen=True)
class Refusal:
    message: object
    status: int = 400
    param: str | None = None
    code: str | None = None
    type: str | None = None


Refusals = Iterator[Refusal]


def rule(*sources: str, only: str | None = None) -> Callable:
    """Marks a method of a profile that yields its refusals of a request, `only` in one dialect or in all.

    A source is a URL, or a file of a Python package: the SDKs as pinned, litellm 1.114, mistralai 3.12 or
    mistral-common 1.13. One that begins with "unverified" says what is not confirmed.
    """

    def mark(method: Callable) -> Callable:
        method.sources, method.only = sources, only
        return method

    return mark


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def random_id(prefix: str, length: int) -> str:
    return prefix + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(length))


class Lenient:
    """The default, which refuses nothing."""

    limit_names: ClassVar = ("max_tokens", "max_completion_tokens", "max_output_tokens")

    def key(self, headers: dict) -> str:
        return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def check(self, request: Request) -> tuple[str, Refusal] | None:
        """The name of the first rule that the request breaks, and what the provider says."""
        return None

    def error(self, refusal: Refusal) -> object:
        return {"error": {"type": "scripted_error", "message": refusal.message}}

    def limit(self, request: Request) -> int:
        """Of the output; 0 for none."""
        return next(filter(None, map(request.body.get, self.limit_names)), 0)

    def call_id(self, index: int) -> str:
        return f"call_{next(answers.ids)}"

    def complete(self, request: Request, reply: dict) -> dict:
        """The reply, with all that its script left out."""
        calls = [{"id": self.call_id(n), "arguments": {}} | call for n, call in enumerate(reply.get("calls", ()))]
        for call in calls:
            given = call.get("input", call["arguments"])
            call["json"] = given if isinstance(given, str) else json.dumps(given)
        whole = {"text": "" if calls else "ok"} | reply | {"calls": calls}
        if (usage := reply.get("usage", {})) is not None:
            usage = self.usage(request, whole) | usage
            usage["output"] = min(usage["output"], self.limit(request) or usage["output"])
            usage["prompt"] = usage["input"] + usage["cached"] + usage["written"]
        return whole | {"usage": usage}

    def usage(self, request: Request, reply: dict) -> dict:
        return USAGE

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        return answers.WRITERS[request.dialect](request.body, reply)


class Profile(Lenient):
    """One provider, serving one of its current models under whatever name it is asked for.

    Rules are tried in the order that they are written. A test may lower `window` and `max_output` on an instance.
    """

    api: ClassVar = "OpenAI"
    base_path: ClassVar = "/v1"  # of a ModelEndpoint's baseURL
    dialects: ClassVar = (CHAT,)  # those that the profile describes
    model: ClassVar[str]
    window: int
    max_output: int

    def __init__(self) -> None:
        self.cache = PrefixCache()

    @classmethod
    def rules(cls) -> dict[str, Callable]:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        return {name: member for name, member in members.items() if hasattr(member, "sources")}

    def key(self, headers: dict) -> str:
        return headers.get("authorization", "").removeprefix("Bearer ")

    def check(self, request: Request) -> tuple[str, Refusal] | None:
        if request.dialect not in self.dialects:
            return "path", Refusal(f"Not found: POST {request.path}", 404)
        for name, method in self.rules().items():
            try:
                if method.only in (None, request.dialect) and (refusal := next(method(self, request), None)):
                    return name, refusal
            except (AttributeError, LookupError, TypeError) as error:
                return "malformed", Refusal(f"The request is malformed: {error!r}")
        return None

    def error(self, refusal: Refusal) -> object:
        type = refusal.type or ("server_error" if refusal.status >= 500 else "invalid_request_error")
        return {"error": {"message": refusal.message, "type": type, "param": refusal.param, "code": refusal.code}}

    def prompt(self, request: Request) -> list[Block]:
        """The input, in the order that the model reads it."""
        fixed = [request.body.get(name) for name in ("tools", "response_format", "text", "instructions")]
        return [Block(each) for each in (*filter(None, fixed), *request.messages)]

    def input_tokens(self, request: Request) -> int:
        return sum(block.tokens for block in self.prompt(request))

    def cached(self, request: Request) -> tuple[int, int]:
        """The tokens read from the cache, and those written to it at a price."""
        return 0, 0

    def reasons(self, request: Request) -> bool:
        return True

    def complete(self, request: Request, reply: dict) -> dict:
        reply = {"reasoning": REASONING_TOKENS if self.reasons(request) else 0} | reply
        if 0 < (limit := self.limit(request)) <= reply["reasoning"]:
            reply |= {"reasoning": limit, "text": "", "calls": [], "finish": "length"}
        if reply["reasoning"]:
            reply["echo"] = random_id("", 32)
            reply["thought"] = f"Let me think about {reply['echo']} first."
        return super().complete(request, reply)

    def usage(self, request: Request, reply: dict) -> dict:
        cached, written = self.cached(request)
        said = tokens(reply["text"] + "".join(call["name"] + call["json"] for call in reply["calls"]))
        counts = {"input": self.input_tokens(request) - cached - written, "cached": cached, "written": written}
        return counts | {"output": said + reply["reasoning"], "reasoning": reply["reasoning"]}


def chat_with_reasoning(request: Request, reply: dict, field: str) -> answers.Answer:
    """For the servers that put the reasoning in one field of the message, as text."""
    thought = reply.get("thought", "")
    deltas = [{field: piece} for piece in answers.pieces(thought)]
    return answers.chat(request.body, reply, {field: thought} if thought else {}, deltas)

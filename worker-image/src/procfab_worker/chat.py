"""A turn's calls to models, and what it knows of its capabilities."""

import asyncio
from collections.abc import Callable
from typing import Any

from procfab_worker import values
from procfab_worker.effects import Effects
from procfab_worker.errors import Denied, Invalid
from procfab_worker.gateway import Gateway
from procfab_worker.outages import PatientCall
from procfab_worker.output import Output
from procfab_worker.protocol import Message
from procfab_worker.replies import Reply


class Models:
    """`is_built_in` is for the built-in agent, whose prompts an upgrade may reword in the middle of a turn."""

    def __init__(
        self,
        gateway: Gateway,
        effects: Effects,
        output: Output,
        report: Callable[[str | None], None],
        is_built_in: bool,
    ) -> None:
        self._gateway = gateway
        self._effects = effects
        self._output = output
        self._report = report
        self._is_built_in = is_built_in
        self._capabilities: Message | None = None
        self._fetching = asyncio.Lock()
        self._streamed: list[tuple[Reply, object]] = []  # each with the source of its output

    async def capabilities(self) -> Any:
        if self._effects.in_step:
            return values.copy(await self._effects.unjournalled(self._fetch))
        return await self._effects.in_pod("capabilities", "capabilities", "listed", self._fetch, once=False)

    async def chat(self, messages: object, model: str | None, stream: bool, patience: float, options: Message) -> Reply:
        request, source, has_run = self._request(messages, options), object(), False

        def listen(text: str | None) -> None:
            if text is None:
                self._output.take_back(source)
            else:
                self._output.add(text, source)

        async def call() -> Message:
            nonlocal has_run
            has_run = True
            models, listener = await self._candidates(model), listen if stream else None
            return await PatientCall(self._gateway, models, request, listener, self._report).make(patience)

        if self._effects.in_step:
            reply = Reply.parse(await self._effects.unjournalled(call))
        else:
            key, name = self._key(model, request), model or "the default model"
            reply = Reply.parse(await self._effects.in_pod(key, "chat", name, call, once=False))
        if stream:
            self._streamed.append((reply, source))
            if not has_run:
                listen(reply.text)
        return reply

    def retract(self, reply: Reply) -> None:
        for streamed, source in self._streamed:
            if streamed is reply:
                self._output.take_back(source)

    def _request(self, messages: object, options: Message) -> Message:
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not (isinstance(messages, list | tuple) and messages and all(map(_is_message, messages))):
            raise Invalid('messages must be a string, or a list of dicts like {"role": "user", "content": "Hello"}')
        if options.get("n", 1) != 1:
            raise Invalid("ctx.chat returns one reply; leave out n, and make several calls")
        limits = self._effects.limits
        request: Message = values.checked({name: v for name, v in options.items() if v is not None}, "options", limits)
        return request | {"messages": values.checked(messages, "messages", limits)}

    def _key(self, model: str | None, request: Message) -> str:
        """The built-in agent takes the tool calls that it was given before, in order, so that it repeats no effect."""
        key = self._effects.key("chat", [model, request])
        if self._is_built_in and "tools" in request:
            return self._effects.recorded_key(key, "chat", lambda reply: bool(reply["toolCalls"]))
        return key

    async def _fetch(self) -> Message:
        async with self._fetching:
            if self._capabilities is None:
                self._capabilities = await self._gateway.capabilities()
            return self._capabilities

    async def _candidates(self, name: str | None) -> list[Message]:
        """The model that is asked for, and then its fallbacks."""
        granted = await self._fetch()
        models: list[Message] = granted["models"]
        if name is None and not models:
            raise Denied("the contract has no model that can be used; name a ModelEndpoint in capabilities.models")
        found = [m for m in models if name in (None, m["name"])] or [m for m in models if name == m["model"]]
        # One that is not listed is called all the same, so that the gateway says why, and journals its refusal.
        first = found[0] if found else {"name": name, "api": "OpenAI"}
        others = {model["name"]: model for model in models if model is not first}
        return [first, *(others[each] for each in dict.fromkeys(granted.get("fallbackModels", ())) if each in others)]


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str)

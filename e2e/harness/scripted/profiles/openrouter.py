"""OpenRouter in front of Claude. It ignores fields that it does not know, and passes on Anthropic's refusals."""

import json

from e2e.harness.scripted import answers
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, rule
from e2e.harness.scripted.profiles.anthropic import Anthropic

FORMAT = "anthropic-claude-v1"
UPSTREAM = "upstream"
INFERRED = "unverified: inferred from Anthropic's rule"


class OpenRouter(Profile):
    base_path = "/api/v1"
    model = "anthropic/claude-fable-5.2"
    window, max_output = 1_000_000, 128_000

    def __init__(self) -> None:
        super().__init__()
        self._claude = Anthropic()

    @rule("https://github.com/OpenHands/OpenHands/issues/9937")
    def overflow(self, request: Request) -> Refusals:
        size, limit = self.input_tokens(request), self.limit(request)
        if size + limit > self.window:
            yield Refusal(
                f"This endpoint's maximum context length is {self.window} tokens. However, you requested about "
                f"{size + limit} tokens ({size} of text input, {limit} in the output). Please reduce the length of "
                'either one, or use the "middle-out" transform to compress your prompt automatically.'
            )

    @rule(INFERRED)
    def tool_definition(self, request: Request) -> Refusals:
        yield from self._upstream(request, Anthropic.tool_name, Anthropic.schema_root, Anthropic.property_name)

    @rule(INFERRED)
    def unpaired_call(self, request: Request) -> Refusals:
        yield from self._upstream(request, Anthropic.unpaired_call)

    @rule("https://github.com/agno-agi/agno/issues/8794", "https://github.com/open-webui/open-webui/pull/26404")
    def signature(self, request: Request) -> Refusals:
        """Each of `reasoning_details` becomes a thinking block, so the pieces of a stream must be joined again."""
        yield from self._upstream(request, Anthropic.signature)

    @rule(INFERRED)
    def thinking_binding(self, request: Request) -> Refusals:
        yield from self._upstream(request, Anthropic.thinking_binding)

    def _upstream(self, request: Request, *rules: object) -> Refusals:
        translated = _translated(request)
        for refusal in (refusal for check in rules for refusal in check(self._claude, translated)):
            yield Refusal(json.dumps(self._claude.error(refusal)), type=UPSTREAM)

    def error(self, refusal: Refusal) -> object:
        error = {"message": refusal.message, "code": refusal.status}
        if refusal.type == UPSTREAM:
            metadata = {"raw": refusal.message, "provider_name": "Anthropic", "is_byok": False}
            error |= {"message": "Provider returned error", "metadata": metadata}
        return {"error": error}

    def call_id(self, index: int) -> str:
        return self._claude.call_id(index)

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        """The pieces of a streamed detail share an index, and the signature comes in a last one with no text."""
        fields, deltas = {}, []
        if thought := reply.get("thought"):
            detail = {"type": "reasoning.text", "format": FORMAT, "index": 0}
            signed = detail | {"signature": self._claude.sign(_translated(request), thought, reply["echo"])}
            fields = {"reasoning": thought, "reasoning_details": [signed | {"text": thought}]}
            for piece in answers.pieces(thought):
                deltas.append({"content": "", "reasoning": piece, "reasoning_details": [detail | {"text": piece}]})
            deltas.append({"content": "", "reasoning": None, "reasoning_details": [signed]})
        body = request.body | {"stream_options": {"include_usage": True}}
        answer, events = answers.chat(body, reply, fields, deltas)
        return answer | {"provider": "Anthropic"}, [": OPENROUTER PROCESSING\n\n", *events]


def _translated(request: Request) -> Request:
    """As much of the request to Anthropic as its rules read."""
    system, turns = [], []
    for message in request.messages:
        role, content = message["role"], message.get("content") or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if role in ("system", "developer"):
            system += blocks
        elif role == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            turns.append({"role": "user", "content": [result]})
        else:
            thinking = [
                {"type": "thinking", "thinking": detail.get("text", ""), "signature": detail.get("signature")}
                for detail in message.get("reasoning_details") or ()
                if detail.get("format") == FORMAT
            ]
            calls = [
                {"type": "tool_use", "id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
            ]
            turns.append({"role": role, "content": [*thinking, *blocks, *calls]})
    tools = [
        function | {"input_schema": function.get("parameters", {"type": "object"})} for function in request.functions
    ]
    return Request("/v1/messages", {"system": system, "messages": turns, "tools": tools}, {})

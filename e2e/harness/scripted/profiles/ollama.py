"""Ollama's OpenAI-compatible endpoint, with a model that reasons.

It ignores unknown fields, `max_completion_tokens` among them, and cuts a prompt that is too long without saying so.
"""

import json
from typing import ClassVar

from e2e.harness.scripted import answers, schemas
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, random_id, rule

OBSERVED = "observed: the answers of Ollama 0.24.0"

_UNREADABLE = "json: cannot unmarshal {} into Go struct field ToolFunctionParameters.tools.function.parameters.{}"


class Ollama(Profile):
    limit_names: ClassVar = ("max_tokens",)
    model = "qwen3:8b"
    window = max_output = 32_768

    @rule(OBSERVED)
    def schema_type(self, request: Request) -> Refusals:
        """The schema is read into Go structs, which have no place for `true` or for a list of types at the root."""
        for schema in (function.get("parameters") or {} for function in request.functions):
            if isinstance(schema.get("type"), list):
                yield Refusal(_UNREADABLE.format("array", "type of type string"))
            for path, node in schemas.walk(schema):
                is_read = set(path[::2]) <= {"properties", "anyOf"} and path[:1] != ("anyOf",)
                inner = [*node.get("properties", {}).values(), *(node.get("anyOf", ()) if path else ())]
                if is_read and any(isinstance(each, bool) for each in inner):
                    yield Refusal(_UNREADABLE.format("bool", "properties of type api.ToolProperty"))

    @rule(OBSERVED)
    def content_type(self, request: Request) -> Refusals:
        for message in request.messages:
            if (content := message.get("content")) is None and not message.get("tool_calls"):
                yield Refusal("invalid message content type: <nil>")
            if isinstance(content, list) and any(part["type"] not in ("text", "image_url") for part in content):
                yield Refusal("invalid message format")

    @rule(OBSERVED)
    def arguments(self, request: Request) -> Refusals:
        for _, call in request.tool_calls:
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                yield Refusal("invalid tool call arguments")

    @rule(OBSERVED)
    def reasoning_effort(self, request: Request) -> Refusals:
        if (effort := request.body.get("reasoning_effort", "high")) not in ("high", "medium", "low", "max", "none"):
            yield Refusal(f'invalid reasoning value: \'{effort}\' (must be "high", "medium", "low", "max", or "none")')

    def reasons(self, request: Request) -> bool:
        return request.body.get("reasoning_effort") != "none"

    def call_id(self, index: int) -> str:
        return random_id("call_", 8).lower()

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        thought = reply.get("thought", "")
        fields = {"content": reply["text"]} | ({"reasoning": thought} if thought else {})
        answer, _ = answers.chat(request.body, reply, fields)
        if usage := answer["usage"]:
            del usage["prompt_tokens_details"], usage["completion_tokens_details"]
        calls = answer["choices"][0]["message"].get("tool_calls", [])
        deltas = [{"reasoning": piece} for piece in answers.pieces(thought)]
        deltas += [{"content": piece} for piece in answers.pieces(reply["text"])]
        deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
        *events, last, done = answers.restreamed(answer, ({"role": "assistant", "content": ""} | d for d in deltas))
        counted = last | {"choices": []}
        del last["usage"]
        is_asked = request.body.get("stream_options", {}).get("include_usage")
        return answer, [*events, last, *([counted] if is_asked else []), done]

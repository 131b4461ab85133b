"""Mistral's API, with a model that reasons.

The newest validators in `mistral_common` allow any call id, and a user message after a tool's. The hosted API was
reported to refuse both in 2026, so they are refused here.
"""

import itertools
import re
from typing import ClassVar

from e2e.harness.scripted import answers
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, names, random_id, rule

VALIDATOR = "mistral_common/protocol/instruct/validator.py"
FIELDS = names(
    "frequency_penalty guardrails logprobs max_tokens messages metadata min_tokens model n parallel_tool_calls "
    "prediction presence_penalty prompt_cache_key prompt_logprobs prompt_mode random_seed reasoning_effort "
    "repetition_penalty response_format safe_prompt service_tier stop stream temperature tool_choice tools top_k "
    "top_logprobs top_p top_prompt_logprobs watermarking"
)
MESSAGE_FIELDS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "assistant": {"role", "content", "tool_calls", "prefix"},
    "tool": {"role", "content", "tool_call_id", "name"},
}
CALL_FIELDS = {"id", "type", "function", "index"}

_FOLLOWERS = {
    "system": ("system", "user", "assistant"),
    "user": ("system", "user", "assistant"),
    "assistant": ("user", "assistant", "tool"),
    "tool": ("assistant", "tool"),
}


class Mistral(Profile):
    limit_names: ClassVar = ("max_tokens",)
    model = "mistral-small-2603"
    window = max_output = 262_144

    @rule("mistralai/client/models/chatcompletionrequest.py", "https://github.com/editor-code-assistant/eca/issues/231")
    def unknown_field(self, request: Request) -> Refusals:
        yield from _forbidden([((), request.body, FIELDS)])

    @rule("mistralai/client/models/assistantmessage.py", "mistralai/client/models/toolcall.py")
    def unknown_message_field(self, request: Request) -> Refusals:
        objects = []
        for m, message in enumerate(request.messages):
            path = ("messages", m, message["role"])
            objects.append((path, message, MESSAGE_FIELDS[message["role"]]))
            calls = enumerate(message.get("tool_calls") or ())
            objects += [((*path, "tool_calls", c), call, CALL_FIELDS) for c, call in calls]
        yield from _forbidden(objects)

    @rule(VALIDATOR)
    def tool_name(self, request: Request) -> Refusals:
        for function in (*request.functions, *(call["function"] for _, call in request.tool_calls)):
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]):
                message = (
                    f"Function name was {function['name']} but must be a-z, A-Z, 0-9, or contain underscores and "
                    "dashes, with a maximum length of 64."
                )
                yield Refusal(message, type="invalid_function_call", code="3280")

    @rule(VALIDATOR, "https://github.com/nearai/ironclaw/issues/1241")
    def call_id_format(self, request: Request) -> Refusals:
        for _, call in request.tool_calls:
            if not re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]):
                message = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
                yield Refusal(message, type="invalid_function_call", code="3280")

    @rule(VALIDATOR)
    def empty_content(self, request: Request) -> Refusals:
        for message in request.messages:
            if message["role"] == "assistant" and not (message.get("content") or message.get("tool_calls")):
                yield Refusal("Assistant message must have either content or tool_calls, but not none.")

    @rule(
        VALIDATOR,
        "https://github.com/datapizza-labs/datapizza-ai/issues/98",
        "https://github.com/NousResearch/hermes-agent/pull/84944",
    )
    def role_order(self, request: Request) -> Refusals:
        for before, role in itertools.pairwise(message["role"] for message in request.messages):
            if role not in _FOLLOWERS[before]:
                yield _disorder(f"Unexpected role '{role}' after role '{before}'")
        if (last := request.messages[-1])["role"] not in ("user", "tool") and not last.get("prefix"):
            yield _disorder(
                f"Expected last role User or Tool (or Assistant with prefix True) for serving but got {last['role']}"
            )

    @rule(VALIDATOR)
    def unpaired_call(self, request: Request) -> Refusals:
        if any(request.unpaired):
            yield _disorder("Not the same number of function calls and responses")

    @rule("unverified: the wording is as many clients quote it")
    def overflow(self, request: Request) -> Refusals:
        if (size := self.input_tokens(request)) > self.window:
            yield Refusal(
                f"Prompt contains {size} tokens and 0 draft tokens, too large for model with {self.window} maximum "
                "context length"
            )

    def error(self, refusal: Refusal) -> object:
        return {"object": "error"} | super().error(refusal)["error"]

    def call_id(self, index: int) -> str:
        return random_id("", 9)

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        """The reasoning makes the content a list of chunks: mistralai/client/models/thinkchunk.py."""
        thought, text = reply.get("thought", ""), reply["text"]
        content = [_thinking(thought), *([{"type": "text", "text": text}] if text else [])] if thought else text
        answer, _ = answers.chat(request.body, reply, {"content": content})
        calls = answer["choices"][0]["message"].get("tool_calls", [])
        for index, call in enumerate(calls):
            call["index"] = index
        if usage := answer["usage"]:
            del usage["completion_tokens_details"], usage["prompt_tokens_details"]["cache_write_tokens"]
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"content": [_thinking(piece)]} for piece in answers.pieces(thought)]
        deltas += [{"content": piece} for piece in answers.pieces(text)]
        return answer, answers.restreamed(answer, [*deltas, *([{"tool_calls": calls}] if calls else [])])


def _thinking(text: str) -> dict:
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def _disorder(message: str) -> Refusal:
    return Refusal(message, type="invalid_request_message_order", code="3230")


def _forbidden(objects: list[tuple[tuple, dict, set[str]]]) -> Refusals:
    detail = [
        {
            "type": "extra_forbidden",
            "loc": ["body", *path, name],
            "msg": "Extra inputs are not permitted",
            "input": value,
        }
        for path, fields, known in objects
        for name, value in fields.items()
        if name not in known
    ]
    if detail:
        yield Refusal({"detail": detail}, 422)

"""Gemini 3 and later, through the OpenAI-compatible endpoint."""

import itertools
import re
from http import HTTPStatus

from e2e.harness.scripted import answers, schemas
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, names, random_id, rule

SIGNATURES = "https://ai.google.dev/gemini-api/docs/thought-signatures"
DUMMY_SIGNATURE = "skip_thought_signature_validator"
# Google lists no fields, so these are OpenAI's, less those that it is reported to refuse.
FIELDS = names(
    "audio extra_body max_completion_tokens max_tokens messages modalities model n parallel_tool_calls "
    "presence_penalty reasoning_effort response_format service_tier stop stream stream_options temperature "
    "tool_choice tools top_p user"
)

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class Gemini(Profile):
    base_path = "/v1beta/openai"
    model = "gemini-3.8-flash"
    window, max_output = 1_048_576, 65_536

    def __init__(self) -> None:
        super().__init__()
        self._signatures = {DUMMY_SIGNATURE}

    @rule("https://github.com/earendil-works/pi/issues/4891", "https://github.com/liliMozi/openhanako/issues/2494")
    def unknown_field(self, request: Request) -> Refusals:
        if unknown := sorted(request.body.keys() - FIELDS):
            lines = (f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown)
            yield Refusal("\n".join(lines))

    @rule("https://github.com/kaitranntt/ccs/issues/25")
    def tool_name(self, request: Request) -> Refusals:
        for n, function in enumerate(request.functions):
            if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", function["name"]):
                yield Refusal(
                    f"* GenerateContentRequest.tools[0].function_declarations[{n}].name: Invalid function name. Must "
                    "start with a letter or an underscore. Must be a-z, A-Z, 0-9, or contain underscores (_), dots "
                    "(.), colons (:), or dashes (-), with a maximum length of 64."
                )

    @rule("https://github.com/google-gemini/gemini-cli/issues/13326", "unverified: reported of the native API")
    def dangling_ref(self, request: Request) -> Refusals:
        answer = request.body.get("response_format", {}).get("json_schema", {}).get("schema")
        for schema in (answer, *(function.get("parameters") for function in request.functions)):
            for path, _ in schemas.dangling(schema):
                yield Refusal(f"reference to undefined schema at {schemas.dotted(path) or 'top-level'}")

    @rule("https://github.com/DEEIX-AI/DEEIX-Chat/issues/546", "unverified: reported of the native API")
    def array_items(self, request: Request) -> Refusals:
        for n, function in enumerate(request.functions):
            for path, node in schemas.walk(function.get("parameters")):
                if node.get("type") == "array" and "items" not in node:
                    where = f"tools[0].function_declarations[{n}].parameters.{schemas.dotted(path)}"
                    yield Refusal(f"* GenerateContentRequest.{where}.items: missing field.")

    @rule("unverified: the rule and its wording are recalled")
    def unpaired_call(self, request: Request) -> Refusals:
        if any(request.unpaired):
            yield Refusal(
                "Please ensure that the number of function response parts is equal to the number of function call "
                "parts of the function call turn."
            )

    @rule(SIGNATURES, "https://github.com/TokenRhythm/opensquilla/issues/225")
    def missing_signature(self, request: Request) -> Refusals:
        """The first call of each step needs one, in the turn that began with the last user message."""
        turn = itertools.takewhile(lambda each: each[1]["role"] != "user", reversed([*enumerate(request.messages)]))
        for position, message in turn:
            if (calls := message.get("tool_calls")) and not _signature(calls[0]):
                yield Refusal(
                    "Function call is missing a thought_signature in functionCall parts. This is required for tools "
                    "to work correctly, and missing thought_signature may lead to degraded model performance. "
                    f"Additional data, function call `default_api:{calls[0]['function']['name']}` , position "
                    f"{position}. Please refer to {SIGNATURES} for more details."
                )

    @rule(SIGNATURES, "litellm/llms/vertex_ai/gemini/rejected_thought_signature_retry.py")
    def signature(self, request: Request) -> Refusals:
        for _, call in request.tool_calls:
            if _signature(call) and _signature(call) not in self._signatures:
                yield Refusal("Corrupted thought signature.")

    @rule("litellm/litellm_core_utils/exception_mapping_utils.py")
    def overflow(self, request: Request) -> Refusals:
        if (size := self.input_tokens(request)) > self.window:
            yield Refusal(
                f"The input token count ({size}) exceeds the maximum number of tokens allowed ({self.window})."
            )

    def error(self, refusal: Refusal) -> object:
        status = _STATUSES.get(refusal.status) or HTTPStatus(refusal.status).name
        return [{"error": {"code": refusal.status, "message": refusal.message, "status": status}}]

    def call_id(self, index: int) -> str:
        return random_id("", 8).lower()

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        """Only the first call is signed. A stream has whole calls with no index, and ends in `stop` even after them.

        See https://github.com/googleapis/python-genai/issues/2868 and https://github.com/noho/dayu-agent/issues/45.
        """
        answer, _ = answers.chat(request.body, reply)
        choice, echo = answer["choices"][0], reply.pop("echo", None) or random_id("", 32)
        if calls := choice["message"].get("tool_calls", []):
            self._signatures.add(echo)
            reply["echo"], calls[0]["extra_content"] = echo, {"google": {"thought_signature": echo}}
        if usage := answer["usage"]:  # only the total includes the reasoning
            usage["completion_tokens"] -= usage.pop("completion_tokens_details")["reasoning_tokens"]
            del usage["prompt_tokens_details"]
        deltas = [{"role": "assistant", "content": piece} for piece in answers.pieces(reply["text"])]
        deltas += [{"role": "assistant", "tool_calls": [call]} for call in calls]
        return answer, answers.restreamed(answer, deltas, reply.get("finish", "stop"))


def _signature(call: dict) -> str | None:
    return call.get("extra_content", {}).get("google", {}).get("thought_signature")

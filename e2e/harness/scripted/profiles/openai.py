"""OpenAI's GPT-5.6 and later, in chat completions and Responses."""

import re
from collections.abc import Iterator
from typing import ClassVar

from e2e.harness.scripted import answers, schemas
from e2e.harness.scripted.profile import CHAT, RESPONSES, Profile, Refusal, Refusals, Request, names, random_id, rule

_BOTH = (
    "metadata model moderation parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention "
    "safety_identifier service_tier store stream stream_options temperature tool_choice tools top_logprobs top_p user "
)
FIELDS = {
    CHAT: names(
        f"{_BOTH} audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens "
        "messages modalities n prediction presence_penalty reasoning_effort response_format seed stop verbosity "
        "web_search_options"
    ),
    RESPONSES: names(
        f"{_BOTH} access_programs background background_options context_management conversation image include input "
        "instructions max_output_tokens max_tool_calls previous_response_id prompt reasoning storage_routing text "
        "truncation"
    ),
}
ITEM_FIELDS = {
    "message": {"type", "id", "role", "content", "status", "phase"},
    "reasoning": {"type", "id", "summary", "content", "encrypted_content", "status"},
    "function_call": {"type", "id", "call_id", "name", "arguments", "status", "caller", "namespace", "async"},
    "function_call_output": {"type", "id", "call_id", "output", "status", "caller", "name", "namespace"},
    "custom_tool_call": {"type", "id", "call_id", "name", "input", "caller", "namespace", "async"},
    "additional_tools": {"type", "id", "role", "tools"},
}
CALLS = ("function_call", "custom_tool_call")
MAX_TOOLS = 128
MIN_CACHED_TOKENS = 1024


class OpenAI(Profile):
    dialects: ClassVar = (CHAT, RESPONSES)
    model = "gpt-5.6-terra"
    window, max_output = 922_000, 128_000  # the window is of the input alone

    def __init__(self) -> None:
        super().__init__()
        self._encrypted: dict[str, str] = {}  # by the reasoning item's id
        self._reasoning_of: dict[str, str] = {}  # the id of the reasoning item that each other item came with
        self._stored: set[str] = set()

    @rule("openai/types/chat/completion_create_params.py", "openai/types/responses/response_create_params.py")
    def unknown_field(self, request: Request) -> Refusals:
        unknown = sorted(request.body.keys() - FIELDS[request.dialect])
        for n, item in enumerate(request.messages if request.dialect == RESPONSES else ()):
            known = ITEM_FIELDS.get(item.get("type", "message"), item)
            unknown += [f"input[{n}].{name}" for name in item if name not in known]
        for name in unknown:
            yield Refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")

    @rule("https://github.com/decolua/9router/issues/560", only=CHAT)
    def max_tokens(self, request: Request) -> Refusals:
        if "max_tokens" in request.body:
            message = (
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' "
                "instead."
            )
            yield Refusal(message, param="max_tokens", code="unsupported_parameter")

    @rule(
        "https://github.com/BerriAI/litellm/pull/34569",
        "https://github.com/GoogleChromeLabs/webmcp-tools/issues/417",
        only=CHAT,
    )
    def tools_need_responses(self, request: Request) -> Refusals:
        if request.functions and self.reasons(request):
            message = (
                f"Function tools with reasoning_effort are not supported for {request.body['model']} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
            yield Refusal(message, param="reasoning_effort")

    @rule("https://github.com/johny-b/llmcomp/issues/69", "https://github.com/ItzCrazyKns/Vane/issues/1173")
    def temperature(self, request: Request) -> Refusals:
        if (value := request.body.get("temperature")) in (None, 1) or not self.reasons(request):
            return
        if request.dialect == RESPONSES:
            yield Refusal("Unsupported parameter: 'temperature' is not supported with this model.", param="temperature")
        message = (
            f"Unsupported value: 'temperature' does not support {value} with this model. Only the default (1) value "
            "is supported."
        )
        yield Refusal(message, param="temperature", code="unsupported_value")

    @rule("litellm/llms/openai/responses/transformation.py", only=RESPONSES)
    def output_minimum(self, request: Request) -> Refusals:
        if 0 < (limit := self.limit(request)) < 16:
            message = (
                "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got "
                f"{limit} instead."
            )
            yield Refusal(message, param="max_output_tokens", code="integer_below_min_value")

    @rule("litellm/model_prices_and_context_window_backup.json", "unverified: the wording is older models'", only=CHAT)
    def output_maximum(self, request: Request) -> Refusals:
        if (limit := self.limit(request)) > self.max_output:
            message = (
                f"max_tokens is too large: {limit}. This model supports at most {self.max_output} completion tokens, "
                f"whereas you provided {limit}."
            )
            yield Refusal(message, param="max_tokens", code="invalid_value")

    @rule("https://github.com/vishalmysore/Tools4AI/issues/16", only=CHAT)
    def tool_count(self, request: Request) -> Refusals:
        if (count := len(request.functions)) > MAX_TOOLS:
            message = (
                f"Invalid 'tools': array too long. Expected an array with maximum length {MAX_TOOLS}, but got an array "
                f"with length {count} instead."
            )
            yield Refusal(message, param="tools", code="array_above_max_length")

    @rule("openai/types/shared_params/function_definition.py")
    def tool_name(self, request: Request) -> Refusals:
        for n, function in enumerate(request.functions):
            param = f"tools[{n}]{'.function' * (request.dialect == CHAT)}.name"
            yield from _too_long(param, function["name"], 64)
            if not re.fullmatch(r"[a-zA-Z0-9_-]+", function["name"]):
                message = (
                    f"Invalid '{param}': string does not match pattern. Expected a string that matches the pattern "
                    "'^[a-zA-Z0-9_-]+$'."
                )
                yield Refusal(message, param=param, code="invalid_value")

    @rule("unverified: the wording is as many clients quote it", only=CHAT)
    def choice_without_tools(self, request: Request) -> Refusals:
        for name in ("tool_choice", "parallel_tool_calls"):
            if name in request.body and not request.functions:
                message = f"Invalid value for '{name}': '{name}' is only allowed when 'tools' are specified."
                yield Refusal(message, param=name)

    @rule("https://github.com/nspady/google-calendar-mcp/issues/39")
    def schema_root(self, request: Request) -> Refusals:
        for schema, _, invalid in _schemas(request):
            if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
                yield invalid(
                    "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
                )

    @rule("https://github.com/streamnative/streamnative-mcp-server/issues/26")
    def array_items(self, request: Request) -> Refusals:
        for schema, _, invalid in _schemas(request):
            for path, node in schemas.walk(schema):
                if node.get("type") == "array" and "items" not in node:
                    yield invalid(f"In context={path}, array schema missing items.")

    @rule("https://github.com/BerriAI/litellm/pull/40485")
    def pattern(self, request: Request) -> Refusals:
        for schema, _, invalid in _schemas(request):
            for _, node in schemas.walk(schema):
                try:
                    re.compile(node.get("pattern", ""))
                except re.error:
                    yield invalid(f"{node['pattern']!r} is not a 'regex'.")

    @rule(
        "https://github.com/vercel/ai/pull/21037",
        "https://github.com/cline/cline/pull/14019",
        "unverified: that `strict: false` is spared",
    )
    def lookaround(self, request: Request) -> Refusals:
        for schema, strict, _ in _schemas(request):
            is_compiled = strict or (strict is None and request.dialect == RESPONSES)
            for path, node in schemas.walk(schema) if is_compiled else ():
                if re.search(r"\(\?<?[=!]", node.get("pattern", "")):
                    where = f"$.{schemas.dotted(path)}.pattern"
                    message = f"Invalid JSON schema: regex lookaround is not supported. Found at {where}."
                    yield Refusal(message, param="tools", code="invalid_json_schema")

    @rule("https://github.com/vercel/ai/issues/6484", "openai/lib/_pydantic.py")
    def strict_schema(self, request: Request) -> Refusals:
        for schema, strict, invalid in _schemas(request):
            for path, node in schemas.walk(schema) if strict else ():
                if node.get("type") == "object" and node.get("additionalProperties") is not False:
                    yield invalid(
                        f"In context={path}, 'additionalProperties' is required to be supplied and to be false."
                    )
                for name in node.get("properties", {}).keys() - node.get("required", ()):
                    yield invalid(
                        f"In context={path}, 'required' is required to be supplied and to be an array including every "
                        f"key in properties. Missing '{name}'."
                    )

    @rule("https://github.com/docker/docker-agent/issues/63", only=CHAT)
    def null_content(self, request: Request) -> Refusals:
        for n, message in enumerate(request.messages):
            if message.get("content") is None and not message.get("tool_calls"):
                param = f"messages.[{n}].content"
                yield Refusal("Invalid value for 'content': expected a string, got null.", param=param)

    @rule(
        "openai/types/chat/chat_completion_assistant_message_param.py", "openai/types/responses/response_input_param.py"
    )
    def content_type(self, request: Request) -> Refusals:
        for message in request.messages:
            is_assistant, content = message.get("role") == "assistant", message.get("content")
            if request.dialect == CHAT:
                known = ("text", "refusal") if is_assistant else ("text", "image_url", "input_audio", "file")
            else:
                known = ("output_text", "refusal") if is_assistant else ("input_text", "input_image", "input_file")
            for part in content if "role" in message and isinstance(content, list) else ():
                if part["type"] not in known:
                    listed = ", ".join(map(repr, known))
                    message = f"Invalid value: '{part['type']}'. Supported values are: {listed}."
                    yield Refusal(message, code="invalid_value")

    @rule("https://github.com/anomalyco/opencode/issues/12653", "https://github.com/AnswerDotAI/fastllm/issues/45")
    def call_id_length(self, request: Request) -> Refusals:
        for path, call in request.tool_calls:
            yield from _too_long(f"{path}.id", call["id"], 40)
        for n, item in enumerate(request.messages):
            yield from _too_long(f"input[{n}].call_id", item.get("call_id", ""), 64)

    @rule("unverified: the rule and its wording are recalled")
    def unpaired_call(self, request: Request) -> Refusals:
        if request.dialect == CHAT:
            unanswered, unasked = request.unpaired
            if unanswered:
                yield Refusal(
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. The following tool_call_ids did not have response messages: {unanswered[0]}"
                )
            if unasked:
                yield Refusal(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with "
                    "'tool_calls'."
                )
        calls, outputs = (
            {item["call_id"] for item in request.messages if item.get("type") in types}
            for types in (CALLS, [f"{type}_output" for type in CALLS])
        )
        for id in calls - outputs:
            yield Refusal(f"No tool output found for function call {id}.", param="input")
        for id in outputs - calls:
            yield Refusal(f"No tool call found for function call output with call_id {id}.", param="input")

    @rule("https://github.com/vercel/ai/issues/7543", "https://github.com/can1357/oh-my-pi/issues/41", only=RESPONSES)
    def item_not_stored(self, request: Request) -> Refusals:
        for item in request.messages:
            is_reference = item.get("type") in ("reasoning", "item_reference") and not item.get("encrypted_content")
            if is_reference and item["id"] not in self._stored:
                message = (
                    f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false. Try "
                    "again with `store` set to true, or remove this item from your input."
                )
                yield Refusal(message, 404, param="input")

    @rule(
        "https://github.com/anomalyco/opencode/issues/29879",
        "https://github.com/lidge-jun/opencodex/issues/5583",
        only=RESPONSES,
    )
    def encrypted_content(self, request: Request) -> Refusals:
        for item in request.messages:
            if (content := item.get("encrypted_content")) and content != self._encrypted.get(item["id"]):
                message = (
                    f"The encrypted content {content[:4]}...{content[-4:]} could not be verified. Reason: Encrypted "
                    "content could not be decrypted or parsed."
                )
                yield Refusal(message, code="invalid_encrypted_content")

    @rule("https://github.com/mastra-ai/mastra/issues/10713", "https://github.com/laravel/ai/pull/1052", only=RESPONSES)
    def item_without_reasoning(self, request: Request) -> Refusals:
        sent = {item.get("id") for item in request.messages}
        for item in request.messages:
            if (reasoning := self._reasoning_of.get(item.get("id"))) and reasoning not in sent:
                message = (
                    f"Item '{item['id']}' of type '{item['type']}' was provided without its required 'reasoning' item: "
                    f"'{reasoning}'."
                )
                yield Refusal(message, param="input")

    @rule('the Agents SDK\'s guide "Running agents", on `reasoning_item_id_policy`', only=RESPONSES)
    def reasoning_without_item(self, request: Request) -> Refusals:
        for item, after in zip(request.messages, [*request.messages[1:], {}], strict=False):
            is_followed = after.get("role") == "assistant" or after.get("type") in (*CALLS, "reasoning")
            if item.get("type") == "reasoning" and not is_followed:
                message = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
                yield Refusal(message, param="input")

    @rule("litellm/litellm_core_utils/exception_mapping_utils.py")
    def overflow(self, request: Request) -> Refusals:
        if (size := self.input_tokens(request)) <= self.window:
            return
        if request.dialect == RESPONSES:
            message = "Your input exceeds the context window of this model. Please adjust your input and try again."
            yield Refusal(message, param="input", code="context_length_exceeded")
        message = (
            f"Input tokens exceed the configured limit of {self.window} tokens. Your messages resulted in {size} "
            "tokens. Please reduce the length of the messages."
        )
        yield Refusal(message, param="messages", code="context_length_exceeded")

    def reasons(self, request: Request) -> bool:
        return "none" not in (request.body.get("reasoning_effort"), (request.body.get("reasoning") or {}).get("effort"))

    def call_id(self, index: int) -> str:
        return random_id("call_", 24)

    def cached(self, request: Request) -> tuple[int, int]:
        """One implicit breakpoint at the end, and no limit to the look-back. Explicit breakpoints are not modelled.

        See `PromptCacheOptions` in the SDK, and https://developers.openai.com/api/docs/guides/prompt-caching.
        """
        prompt = self.prompt(request)
        prompt[-1].is_breakpoint = request.body.get("prompt_cache_options", {}).get("mode") != "explicit"
        return self.cache.use(request.body["model"], prompt, MIN_CACHED_TOKENS)

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        if request.dialect == CHAT:
            reply.pop("echo", None)  # the reasoning is paid for, but not shown
            return answers.chat(request.body, reply)
        reasoning = []
        if "echo" in reply:
            id = random_id("rs_", 48)
            self._encrypted[id] = f"gAAAAA{reply['echo']}=="
            reasoning = [{"id": id, "type": "reasoning", "summary": [], "encrypted_content": self._encrypted[id]}]
        phase = "commentary" if reply["calls"] else "final_answer"
        answer, events = answers.responses(request.body, reply, reasoning, phase)
        ids = [item["id"] for item in answer["output"]]
        self._reasoning_of |= dict.fromkeys(ids[1:], ids[0]) if reasoning else {}
        self._stored.update(ids if request.body.get("store", True) else ())
        return answer, events


def _too_long(param: str, value: str, most: int) -> Refusals:
    if len(value) > most:
        message = (
            f"Invalid '{param}': string too long. Expected a string with maximum length {most}, but got a string with "
            f"length {len(value)} instead."
        )
        yield Refusal(message, param=param, code="string_above_max_length")


def _schemas(request: Request) -> Iterator[tuple]:
    """Each schema of a tool or of the answer, its `strict`, and a function that words a complaint about it."""

    def described(holder: dict, key: str, kind: str, param: str, code: str | None) -> tuple:
        subject = f"Invalid schema for {kind} '{holder['name']}'"
        return holder[key], holder.get("strict"), lambda why: Refusal(f"{subject}: {why}", param=param, code=code)

    is_chat = request.dialect == CHAT
    for n, function in enumerate(request.functions):
        if function.get("parameters"):
            param = f"tools[{n}]{'.function' * is_chat}.parameters"
            yield described(function, "parameters", "function", param, "invalid_function_parameters")
    if format := request.body.get("response_format", {}).get("json_schema"):
        yield described(format, "schema", "response_format", "response_format", None)
    if "schema" in (format := request.body.get("text", {}).get("format", {})):
        yield described(format, "schema", "response_format", "text.format.schema", "invalid_json_schema")

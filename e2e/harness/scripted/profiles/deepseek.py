"""DeepSeek V4, which thinks unless it is told not to. It ignores fields that it does not know."""

import json
from dataclasses import replace
from typing import ClassVar

from e2e.harness.scripted import answers
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, chat_with_reasoning, random_id, rule


class DeepSeek(Profile):
    base_path = ""
    limit_names: ClassVar = ("max_tokens",)
    model = "deepseek-flash"
    window, max_output = 1_048_576, 393_216

    @rule("https://github.com/MoonshotAI/kimi-code/issues/509")
    def output_maximum(self, request: Request) -> Refusals:
        if self.limit(request) > self.max_output:
            yield Refusal(f"Invalid max_tokens value, the valid range of max_tokens is [1, {self.max_output}]")

    @rule("https://github.com/llm-exe/llm-exe/issues/662")
    def json_schema(self, request: Request) -> Refusals:
        if request.body.get("response_format", {}).get("type") == "json_schema":
            yield Refusal("This response_format type is unavailable now")

    @rule("https://github.com/browserbase/stagehand/issues/1204")
    def json_not_mentioned(self, request: Request) -> Refusals:
        is_json = request.body.get("response_format", {}).get("type") == "json_object"
        if is_json and "json" not in json.dumps(request.messages).lower():
            yield Refusal(
                "Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'."
            )

    @rule("https://github.com/deepseek-ai/DeepSeek-V3/issues/1376")
    def forced_tool(self, request: Request) -> Refusals:
        if self.reasons(request) and request.body.get("tool_choice") not in (None, "auto", "none"):
            yield Refusal("Thinking mode does not support this tool_choice")

    @rule("https://github.com/sashabaranov/go-openai/issues/1029")
    def missing_content(self, request: Request) -> Refusals:
        for n, message in enumerate(request.messages):
            if "content" not in message and not message.get("tool_calls"):
                why = f"messages[{n}]: missing field `content`"
                yield Refusal(f"Failed to deserialize the JSON body into the target type: {why}", 422)

    @rule("https://github.com/gptme/gptme/issues/3421")
    def unpaired_call(self, request: Request) -> Refusals:
        if any(request.unpaired):
            yield Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                "'tool_call_id'. (insufficient tool messages following tool_calls message)"
            )

    @rule(
        "https://api-docs.deepseek.com/guides/thinking_mode",
        "https://github.com/MoonshotAI/kimi-cli/issues/2141",
        "litellm/llms/deepseek/chat/transformation.py",
    )
    def missing_reasoning(self, request: Request) -> Refusals:
        """Once tools are involved, every assistant message needs the field. Its text is not checked."""
        if self.reasons(request) and (request.functions or any(request.tool_calls)):
            for message in request.messages:
                needs_it = message["role"] == "assistant" and (request.functions or message.get("tool_calls"))
                if needs_it and message.get("reasoning_content") is None:
                    yield Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")

    @rule("litellm/litellm_core_utils/exception_mapping_utils.py", "unverified: that the output limit counts")
    def overflow(self, request: Request) -> Refusals:
        size, limit = self.input_tokens(request), self.limit(request)
        if size + limit > self.window:
            yield Refusal(
                f"This model's maximum context length is {self.window} tokens. However, you requested {size + limit} "
                f"tokens ({size} in the messages, {limit} in the completion). Please reduce the length of the messages "
                "or completion."
            )

    def error(self, refusal: Refusal) -> object:
        return super().error(replace(refusal, code="invalid_request_error"))

    def reasons(self, request: Request) -> bool:
        return request.body.get("thinking", {}).get("type") != "disabled"

    def call_id(self, index: int) -> str:
        return random_id(f"call_{index:02}_", 24)

    def cached(self, request: Request) -> tuple[int, int]:
        """Caching is automatic, and writing is free."""
        prompt = self.prompt(request)
        prompt[-1].is_breakpoint = True
        read, _ = self.cache.use(request.body["model"], prompt, minimum=64)
        return read, 0

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        answer, events = chat_with_reasoning(request, reply, "reasoning_content")
        answer["choices"][0]["message"]["content"] = reply["text"]
        if usage := answer["usage"]:  # the stream's last chunk has the same object
            hits = reply["usage"]["cached"]
            usage["prompt_tokens_details"] = {"cached_tokens": hits}
            usage |= {"prompt_cache_hit_tokens": hits, "prompt_cache_miss_tokens": usage["prompt_tokens"] - hits}
        return answer, events

"""vLLM with `--max-model-len 32768`, a tool parser and a reasoning parser. It ignores unknown fields."""

import json
import secrets
from http import HTTPStatus

from e2e.harness.scripted import answers
from e2e.harness.scripted.profile import Profile, Refusal, Refusals, Request, chat_with_reasoning, rule

PARAMS = "https://github.com/vllm-project/vllm/blob/main/vllm/renderers/params.py"


class VLLM(Profile):
    model = "Qwen/Qwen3-8B"
    window = max_output = 32_768

    @rule("unverified: the wording is as many clients quote it")
    def choice_without_tools(self, request: Request) -> Refusals:
        if request.body.get("tool_choice") not in (None, "none") and not request.functions:
            yield Refusal("When using `tool_choice`, `tools` must be set.", param="tool_choice")

    @rule("https://github.com/vllm-project/vllm/pull/48922")
    def arguments(self, request: Request) -> Refusals:
        """As in releases up to 0.25."""
        for _, call in request.tool_calls:
            try:
                json.loads(call["function"]["arguments"] or "{}")
            except ValueError as error:
                yield Refusal(str(error))

    @rule(PARAMS)
    def output_maximum(self, request: Request) -> Refusals:
        if (limit := self.limit(request)) > self.window:
            message = (
                f"max_tokens={limit} cannot be greater than max_model_len={self.window}. Please request fewer output "
                "tokens."
            )
            yield Refusal(message, param="max_tokens")

    @rule(PARAMS, "https://github.com/mitchross/talos-argocd-proxmox/pull/2145")
    def overflow(self, request: Request) -> Refusals:
        """As in release 0.19; the newest source lowers the limit instead. It stops counting at one token too many."""
        if self.input_tokens(request) + (limit := self.limit(request)) > self.window:
            message = (
                f"This model's maximum context length is {self.window} tokens. However, you requested {limit} output "
                f"tokens and your prompt contains at least {self.window - limit + 1} input tokens, for a total of at "
                f"least {self.window + 1} tokens. Please reduce the length of the input prompt or the number of "
                "requested output tokens."
            )
            yield Refusal(message, param="input_tokens")

    def error(self, refusal: Refusal) -> object:
        type = HTTPStatus(refusal.status).phrase.replace(" ", "").removesuffix("Error") + "Error"
        return {"error": {"message": refusal.message, "type": type, "param": refusal.param, "code": refusal.status}}

    def call_id(self, index: int) -> str:
        return f"chatcmpl-tool-{secrets.token_hex(16)}"

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        answer, events = chat_with_reasoning(request, reply, "reasoning")
        answer["choices"][0]["message"].setdefault("tool_calls", [])
        if usage := answer["usage"]:  # the stream's last chunk has the same object
            usage["prompt_tokens_details"] = None
            del usage["completion_tokens_details"]
        return answer, events

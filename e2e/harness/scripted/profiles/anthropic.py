"""Anthropic's Claude Sonnet 5.6, which always thinks."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from e2e.harness.scripted import answers, schemas
from e2e.harness.scripted.cache import Block
from e2e.harness.scripted.profile import MESSAGES, Profile, Refusal, Refusals, Request, names, random_id, rule

DOCS = "https://platform.claude.com/docs/en"
CACHING = "https://github.com/anthropics/skills/blob/main/skills/claude-api/shared/prompt-caching.md"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
CONTEXT_BETA = "context-management-2025-06-27"
EFFORT_BETAS = ("mid-conversation-output-config-2026-07-01", "per-turn-control-2026-07-01")

FIELDS = names(
    "cache_control container diagnostics inference_geo max_tokens messages metadata model output_config service_tier "
    "speed stop_sequences stream system thinking tool_choice tools"
)
SAMPLING = ("temperature", "top_p", "top_k")
BLOCK_FIELDS = {
    "text": {"type", "text", "cache_control", "citations"},
    "thinking": {"type", "thinking", "signature"},
    "tool_use": {"type", "id", "name", "input", "cache_control", "caller", "toolset_name"},
    "tool_result": {"type", "tool_use_id", "content", "is_error", "cache_control", "toolset_name"},
}
MAX_BREAKPOINTS, LOOK_BACK, MIN_CACHED_TOKENS = 4, 20, 512

_ERROR_TYPES = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


@dataclass(frozen=True)
class Prefix:
    """What a thinking block is bound to."""

    system: str
    tools: str
    messages: str  # a digest, of all but thinking blocks
    thinking: str | None  # the signature of the last thinking block


class Anthropic(Profile):
    api = "Anthropic"
    base_path = ""
    dialects: ClassVar = (MESSAGES,)
    model = "claude-sonnet-5-6"
    window, max_output = 1_000_000, 128_000

    def __init__(self) -> None:
        super().__init__()
        self._signed: dict[str, tuple[str, Prefix]] = {}

    @rule("anthropic/_client.py", "anthropic/types/message_create_params.py")
    def required(self, request: Request) -> Refusals:
        if "anthropic-version" not in request.headers:
            yield Refusal("anthropic-version: header is required")
        for name in ("model", "max_tokens", "messages"):
            if name not in request.body:
                yield Refusal(f"{name}: Field required")

    @rule(
        "anthropic/types/message_create_params.py",
        "anthropic/types/content_block_param.py",
        "anthropic/types/beta/message_create_params.py",
        "anthropic/types/beta/beta_system_message_param.py",
        "unverified: the second of EFFORT_BETAS, which is not in the SDK, and which Anthropic's Claude Code sends",
    )
    def unknown_field(self, request: Request) -> Refusals:
        in_beta = {"context_management"} if _has_beta(request, CONTEXT_BETA) else set()
        unknown = sorted(request.body.keys() - FIELDS - set(SAMPLING) - in_beta)
        if "block_binding" in request.body.get("thinking", {}) and not _has_beta(request, BINDING_BETA):
            unknown.append("thinking.adaptive.block_binding")
        for m, message in enumerate(request.messages):
            sets_effort = message["role"] == "system" and _has_beta(request, *EFFORT_BETAS)
            allowed = {"role", "content", "output_config"} if sets_effort else {"role", "content"}
            unknown += [f"messages.{m}.{name}" for name in message.keys() - allowed]
        for path, _, block in _blocks(request):
            known = BLOCK_FIELDS.get(block["type"], block)
            unknown += [f"{path}.{block['type']}.{name}" for name in block if name not in known]
        for name in unknown:
            yield Refusal(f"{name}: Extra inputs are not permitted")

    @rule("litellm/llms/anthropic/common_utils.py", "anthropic/types/message_create_params.py")
    def sampling(self, request: Request) -> Refusals:
        for name in SAMPLING:
            if name in request.body and (name, request.body[name]) != ("temperature", 1):
                yield Refusal(f"`{name}` is deprecated for this model.")

    @rule(
        f"{DOCS}/build-with-claude/thinking/turn-off/troubleshooting", f"{DOCS}/models/sonnet-5-6/whats-new-sonnet-5-6"
    )
    def thinking_type(self, request: Request) -> Refusals:
        if (type := request.body.get("thinking", {}).get("type", "adaptive")) != "adaptive":
            yield Refusal(f'"thinking.type.{type}" is not supported for this model. Use "thinking.type.adaptive".')

    @rule(f"{DOCS}/models/sonnet-5-5/whats-new-sonnet-5-5")
    def forced_tool(self, request: Request) -> Refusals:
        if request.body.get("tool_choice", {}).get("type") in ("any", "tool"):
            yield Refusal('tool_choice: type "tool" and "any" are not supported for this model.')

    @rule("litellm/model_prices_and_context_window_backup.json", "unverified: the figure is Sonnet 5.5's")
    def output_maximum(self, request: Request) -> Refusals:
        if (limit := self.limit(request)) > self.max_output:
            yield Refusal(
                f"max_tokens: {limit} > {self.max_output}, which is the maximum allowed number of output tokens for "
                f"{request.body['model']}"
            )

    @rule("litellm/llms/anthropic/chat/transformation.py")
    def tool_name(self, request: Request) -> Refusals:
        names = [tool["name"] for tool in request.functions]
        for n, name in enumerate(names):
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name):
                yield Refusal(f"tools.{n}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'")
        if len(set(names)) < len(names):
            yield Refusal("tools: Tool names must be unique.")

    @rule("https://github.com/nspady/google-calendar-mcp/issues/39", "anthropic/types/tool_param.py")
    def schema_root(self, request: Request) -> Refusals:
        for n, tool in enumerate(request.functions):
            path, schema = f"tools.{n}.custom.input_schema", tool["input_schema"]
            if schema.get("type") != "object":
                why = "Input should be 'object'" if "type" in schema else "Field required"
                yield Refusal(f"{path}.type: {why}")
            if schema.keys() & {"oneOf", "allOf", "anyOf"}:
                yield Refusal(f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level")

    @rule("https://github.com/anthropics/claude-code/issues/79418")
    def property_name(self, request: Request) -> Refusals:
        for n, tool in enumerate(request.functions):
            if not all(
                re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in tool["input_schema"].get("properties", ())
            ):
                yield Refusal(
                    f"tools.{n}.custom.input_schema.properties: Property keys should match pattern "
                    "'^[a-zA-Z0-9_.-]{1,64}$'"
                )

    @rule(f"{DOCS}/build-with-claude/structured-outputs/schema-rules", "unverified: the wording")
    def strict_schema(self, request: Request) -> Refusals:
        strict = {f"tools.{n}.custom": t["input_schema"] for n, t in enumerate(request.functions) if t.get("strict")}
        if format := request.body.get("output_config", {}).get("format"):
            strict["output_config.format.schema"] = format["schema"]
        for where, schema in strict.items():
            for _, node in schemas.walk(schema):
                if node.get("type") == "object" and node.get("additionalProperties") is not False:
                    yield Refusal(f"{where}: For 'object' type, 'additionalProperties' must be explicitly set to false")
                for keyword in node.keys() & {"oneOf", "not"}:
                    yield Refusal(f"{where}: Schema type '{keyword}' is not supported")

    @rule("litellm/llms/anthropic/common_utils.py")
    def empty_content(self, request: Request) -> Refusals:
        for m, message in enumerate(request.messages):
            if not message["content"]:
                yield Refusal(
                    f"messages.{m}: all messages must have non-empty content except for the optional final assistant "
                    "message"
                )
        blocks = [*_listed(request.body.get("system")), *(block for _, _, block in _blocks(request))]
        blocks += [inner for block in blocks if isinstance(block.get("content"), list) for inner in block["content"]]
        for text in (block["text"] for block in blocks if block["type"] == "text"):
            if not text.strip():
                why = "contain non-whitespace text" if text else "be non-empty"
                yield Refusal(f"messages: text content blocks must {why}")

    @rule("https://www.developersdigest.tech/errors/api/anthropic-api/400-invalid-request-error")
    def prefill(self, request: Request) -> Refusals:
        if request.messages[-1]["role"] == "assistant":
            yield Refusal(
                "This model does not support assistant message prefill. The conversation must end with a user message."
            )

    @rule("litellm/llms/anthropic/common_utils.py", "litellm/litellm_core_utils/prompt_templates/factory.py")
    def call_id_format(self, request: Request) -> Refusals:
        seen = set()
        for path, _, block in _blocks(request):
            if block["type"] == "tool_use":
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield Refusal(f"{path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
                if block["id"] in seen:
                    yield Refusal(f"{path}: `tool_use` ids must be unique")
                seen.add(block["id"])

    @rule("litellm/llms/anthropic/messages/native/transformation.py")
    def unpaired_call(self, request: Request) -> Refusals:
        """Results must come first in the user's turn."""
        waiting = []
        for path, role, block in [*_blocks(request), ("messages", "user", {"type": "text"})]:
            if block["type"] == "tool_use":
                waiting.append(block["id"])
            elif block["type"] == "tool_result" and block["tool_use_id"] in waiting:
                waiting.remove(block["tool_use_id"])
            elif block["type"] == "tool_result":
                yield Refusal(
                    f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {block['tool_use_id']}. Each "
                    "`tool_result` block must have a corresponding `tool_use` block in the previous message."
                )
            elif waiting and role == "user":
                yield Refusal(
                    f"{path}: `tool_use` ids were found without `tool_result` blocks immediately after: "
                    f"{', '.join(waiting)}. Each `tool_use` block must have a corresponding `tool_result` block in the "
                    "next message."
                )

    @rule("https://github.com/anthropics/anthropic-sdk-python/issues/1598")
    def signature(self, request: Request) -> Refusals:
        for path, block, _ in _prefixes(request):
            if block and self._signed.get(block["signature"], [None])[0] != block["thinking"]:
                yield Refusal(f"{path}: Invalid `signature` in `thinking` block")

    @rule(
        f"{DOCS}/build-with-claude/preserved-thinking/prefix-checks",
        "https://github.com/anomalyco/opencode/issues/48637",
        "https://github.com/router-for-me/CLIProxyAPI/pull/5422",
    )
    def thinking_binding(self, request: Request) -> Refusals:
        """Blocks may be left out from the front, but not from between others."""
        binding = request.body.get("thinking", {}).get("block_binding") or {}
        if binding.get("prefix_mismatch_behavior") == "drop_block":
            return
        for path, block, now in _prefixes(request):
            if not block:
                return
            _, then = self._signed[block["signature"]]
            changes = {
                "The `system` prompt differs": now.system != then.system,
                "The `tools` list differs": now.tools != then.tools,
                "The history differs": now.messages != then.messages or now.thinking not in (None, then.thinking),
            }
            for change in filter(changes.get, changes):
                yield Refusal(
                    f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
                    'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block". That '
                    f"setting requires the `{BINDING_BETA}` value in the `anthropic-beta` header. {change} from the "
                    "one this block was created with."
                )

    @rule(CACHING, "litellm/integrations/anthropic_cache_control_hook.py")
    def breakpoints(self, request: Request) -> Refusals:
        if (count := sum(block.is_breakpoint for block in self.prompt(request))) > MAX_BREAKPOINTS:
            yield Refusal(f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {count}.")

    @rule("litellm/litellm_core_utils/exception_mapping_utils.py")
    def overflow(self, request: Request) -> Refusals:
        if (size := self.input_tokens(request)) > self.window:
            yield Refusal(f"prompt is too long: {size} tokens > {self.window} maximum")

    def key(self, headers: dict) -> str:
        return headers.get("x-api-key") or super().key(headers)

    def error(self, refusal: Refusal) -> object:
        type = _ERROR_TYPES.get(refusal.status, "api" if refusal.status >= 500 else "invalid_request")
        error = {"type": f"{type}_error", "message": refusal.message}
        return {"type": "error", "error": error, "request_id": random_id("req_", 24)}

    def call_id(self, index: int) -> str:
        return random_id("toolu_", 24)

    def prompt(self, request: Request) -> list[Block]:
        """Tools, system prompt, messages. Three settings are part of the messages' key. The source is CACHING.

        For the look-back, a run of calls or of results is one position: DOCS/build-with-claude/prompt-caching, as a
        client quotes it.
        """
        body = request.body
        settings = [body.get("tool_choice"), body.get("thinking"), body.get("output_config")]
        parts = [(block, None) for block in (*request.functions, *_listed(body.get("system")))]
        parts += [(block, (role, settings)) for _, role, block in _blocks(request)]
        prompt = [Block(_plain(block), bool(block.get("cache_control")), setting) for block, setting in parts]
        for before, block in itertools.pairwise(prompt):
            type = block.content.get("type")
            block.shares_position = type in ("tool_use", "tool_result") and type == before.content.get("type")
        prompt[-1].is_breakpoint |= bool(body.get("cache_control"))
        return prompt

    def cached(self, request: Request) -> tuple[int, int]:
        return self.cache.use(request.body["model"], self.prompt(request), MIN_CACHED_TOKENS, LOOK_BACK)

    def sign(self, request: Request, thinking: str, echo: str) -> str:
        *_, (_, _, prefix) = _prefixes(request)
        self._signed[signature := f"Eu{echo}"] = thinking, prefix
        return signature

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        """A thinking block has no text unless the request asks for a summary."""
        blocks = []
        if "echo" in reply:
            text = reply["thought"] if request.body.get("thinking", {}).get("display") == "summarized" else ""
            blocks = [{"type": "thinking", "thinking": text, "signature": self.sign(request, text, reply["echo"])}]
        finish = {"finish": _STOP_REASONS[reply["finish"]]} if reply.get("finish") in _STOP_REASONS else {}
        answer, (start, *events) = answers.messages(request.body, reply | finish, blocks)
        return answer, [start, {"type": "ping"}, *events]


def _has_beta(request: Request, *betas: str) -> bool:
    return any(beta in request.headers.get("anthropic-beta", "") for beta in betas)


def _listed(content: str | list | None) -> list[dict]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _blocks(request: Request) -> Iterator[tuple[str, str, dict]]:
    """Each block of the messages, after its path and its role."""
    for m, message in enumerate(request.messages):
        for b, block in enumerate(_listed(message["content"])):
            yield f"messages.{m}.content.{b}", message["role"], block


def _plain(block: dict) -> dict:
    """A block as the model reads it."""
    plain = {name: value for name, value in block.items() if name != "cache_control"}
    if "content" in plain:
        plain["content"] = [dict(sorted(_plain(inner).items())) for inner in _listed(plain["content"])]
    return plain


def _prefixes(request: Request) -> Iterator[tuple[str, dict | None, Prefix]]:
    """Each thinking block with its path and what precedes it, and lastly what precedes the answer."""
    system, tools = (
        json.dumps([_plain(block) for block in _listed(request.body.get(name))], sort_keys=True)
        for name in ("system", "tools")
    )
    digest, last = hashlib.sha256(), None
    for path, role, block in itertools.chain(_blocks(request), [("", "assistant", None)]):
        if block is None or block["type"] == "thinking":
            yield path, block, Prefix(system, tools, digest.hexdigest(), last)
            last = block and block["signature"]
        else:
            digest.update(json.dumps([role, _plain(block)], sort_keys=True).encode())

"""The Messages API, from and to the OpenAI shapes that `ctx.chat` takes and gives."""

import json
import re
from typing import Any

from procfab_worker.gateway import call_ids, reasoning
from procfab_worker.gateway.draft import Draft, DraftCall, count_of
from procfab_worker.protocol import Message

PATH = "/anthropic/v1/messages"
HEADERS = {"anthropic-version": "2023-06-01"}

_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def write(request: Message) -> Message:
    """Options with no counterpart pass as they are, for the provider to accept or refuse."""
    body = dict(request)
    system, body["messages"] = _conversation(call_ids.made_portable(request["messages"]))
    if system:
        body["system"] = system
    if body.pop("prompt_cache", False):
        _mark_for_caching(system, body["messages"])
    if effort := body.pop("reasoning_effort", None):
        body["output_config"] = {"effort": effort} | body.get("output_config", {})
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if "tools" in body:
        body["tools"] = [_tool(tool) for tool in body["tools"]]
    if choice := _choice(body.pop("tool_choice", None), body.pop("parallel_tool_calls", True)):
        body["tool_choice"] = choice
    if schema := body.get("response_format", {}).get("json_schema"):
        del body["response_format"]
        format = {"type": "json_schema", "schema": schema["schema"]}
        body["output_config"] = body.get("output_config", {}) | {"format": format}
    return body


def _mark_for_caching(system: list[Message], turns: list[Message]) -> None:
    """At the system prompt, which other processes share; at the end; and at the end of the call before this one.

    The provider looks for an earlier entry only 20 blocks back from a mark, and parallel calls can add more than that.
    """
    for blocks in [system, *[turn["content"] for turn in turns if turn["role"] == "user"][-2:]]:
        if blocks:
            blocks[-1] = {"cache_control": {"type": "ephemeral"}} | blocks[-1]


def _conversation(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """The system blocks, and the turns. The results of parallel calls must share one."""
    system: list[Message] = []
    turns: list[Message] = []
    for message in messages:
        role, blocks = message["role"], _blocks(message.get("content"))
        if role in ("system", "developer"):
            system += blocks
            continue
        if role == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            role, blocks = "user", [result | {"content": blocks} if blocks else result]
        elif role == "assistant":
            parts = reasoning.arranged(message, "thinking_blocks")
            blocks = [block for entry, part in parts for block in _reply_blocks(entry["type"], part)]
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return system, turns


def _reply_blocks(kind: str, part: Any) -> list[Message]:
    return _blocks(part) if kind == "text" else [_tool_use(part) if kind == "call" else part]


def _blocks(content: Any) -> list[Message]:
    parts: list[Message] = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    return [_block(part) for part in parts if part["type"] != "text" or part["text"].strip()]  # a blank one is refused


def _block(part: Message) -> Message:
    match part:
        case {"type": "image_url"}:
            return {"type": "image", "source": _source(part["image_url"]["url"])}
        case {"type": "file", "file": {"file_data": url}}:
            return {"type": "document", "source": _source(url)}
    return part


def _source(url: str) -> Message:
    if inline := re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": url}


def _tool_use(call: Message) -> Message:
    function = call["function"]
    input = json.loads(function.get("arguments") or "{}")
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": input}


def _tool(tool: Message) -> Message:
    if "function" not in tool:
        return tool
    function = dict(tool["function"])
    schema = function.pop("parameters", None) or {"type": "object", "properties": {}}
    return function | {"input_schema": schema}


def _choice(choice: Any, parallel: bool) -> Message | None:
    if choice is None and parallel:
        return None
    if isinstance(choice, dict):
        written = {"type": "tool", "name": choice["function"]["name"]}
    else:
        written = {"type": _CHOICES[choice or "auto"]}
    return written if parallel or choice == "none" else written | {"disable_parallel_tool_use": True}


def read(draft: Draft, reply: Message) -> None:
    for index, block in enumerate(reply["content"]):
        _begin_block(draft, index, block)
    _read_ending(draft, reply, reply.get("usage"))
    draft.is_whole = True


def read_event(draft: Draft, event: Message) -> None:
    match event.get("type"):
        case "message_start":
            _read_ending(draft, {}, event["message"].get("usage"))
        case "content_block_start":
            _begin_block(draft, event["index"], event["content_block"])
        case "content_block_delta":
            _extend_block(draft, draft.open.get(event["index"]), event["delta"])
        case "message_delta":
            _read_ending(draft, event["delta"], event.get("usage"))
        case "message_stop":
            draft.is_whole = True


def _begin_block(draft: Draft, index: int, block: Message) -> None:
    if block["type"] == "text":
        draft.layout.append({"type": "text", "length": 0})
        draft.say(block.get("text"))
    elif block["type"] == "tool_use":
        arguments = json.dumps(block["input"], ensure_ascii=False) if block.get("input") else ""
        draft.calls.append(DraftCall(block.get("id") or "", block["name"], arguments))
        draft.layout.append({"type": "call"})
        draft.open[index] = draft.calls[-1]
    elif block["type"] in ("thinking", "redacted_thinking"):
        draft.echo.setdefault("thinking_blocks", []).append(block)
        draft.layout.append({"type": "reasoning"})
        draft.open[index] = block


def _extend_block(draft: Draft, block: Any, delta: Message) -> None:
    match delta["type"]:
        case "text_delta":
            draft.say(delta["text"])
        case "input_json_delta" if block:
            block.arguments += delta["partial_json"]
        case "thinking_delta":
            block["thinking"] = block.get("thinking", "") + delta["thinking"]
        case "signature_delta":
            block["signature"] = delta["signature"]


def _read_ending(draft: Draft, ending: Message, usage: Message | None) -> None:
    if reason := ending.get("stop_reason"):
        draft.finish_reason = _REASONS.get(reason, reason)
    if reason == "refusal" and (details := ending.get("stop_details")):
        draft.refusal = ": ".join(str(details[name]) for name in ("category", "explanation") if details.get(name))
    if usage:  # counts are cumulative, and a later event may leave some out
        input = sum(count_of(usage, name) for name in _INPUT_COUNTS)
        draft.usage = {"input": max(input, draft.usage.get("input", 0)), "output": count_of(usage, "output_tokens")}

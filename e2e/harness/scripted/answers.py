"""Writes a reply in each dialect, as the whole answer and as the events of a stream."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator

Answer = tuple[dict, list]

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

ids = itertools.count(1)


def pieces(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _openai_usage(usage: dict | None, input: str, output: str) -> dict | None:
    return usage and {
        f"{input}_tokens": usage["prompt"],
        f"{output}_tokens": usage["output"],
        "total_tokens": usage["prompt"] + usage["output"],
        f"{input}_tokens_details": {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]},
        f"{output}_tokens_details": {"reasoning_tokens": usage.get("reasoning", 0)},
    }


def chat(body: dict, reply: dict, fields: dict | None = None, deltas: Iterable[dict] = ()) -> Answer:
    """The reasoning is `fields` in the whole message, and `deltas` in the stream."""
    head = {"id": f"chatcmpl-{next(ids)}", "created": 1, "model": body["model"]}
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["json"]}}
        for call in reply["calls"]
    ]
    finish = reply.get("finish", "tool_calls" if calls else "stop")
    usage = _openai_usage(reply["usage"], "prompt", "completion")

    def chunk(finish: str | None = None, **delta: object) -> dict:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk(role="assistant"), *(chunk(**delta) for delta in deltas)]
    events += [chunk(content=piece) for piece in pieces(reply["text"])]
    for index, call in enumerate(calls):
        events.append(chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}]))
        for piece in pieces(call["function"]["arguments"]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    events.append(chunk(finish))
    if usage and body.get("stream_options", {}).get("include_usage"):
        events.append(chunk() | {"choices": [], "usage": usage})
    message = {"role": "assistant", "content": reply["text"] or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message | (fields or {}), "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "data: [DONE]\n\n"]


def restreamed(answer: dict, deltas: Iterable[dict], finish: str | None = None) -> list:
    """The stream of a server that sends whole calls, and the usage with the finish reason whether asked or not."""
    head = answer | {"object": "chat.completion.chunk"}
    usage, finish = head.pop("usage"), finish or answer["choices"][0]["finish_reason"]
    chunks = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = head | {"choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": finish}], "usage": usage}
    return [*chunks, last, "data: [DONE]\n\n"]


def responses(body: dict, reply: dict, reasoning: Iterable[dict] = (), phase: str | None = None) -> Answer:
    cause = _INCOMPLETE.get(reply.get("finish"))
    status = "incomplete" if cause else "completed"
    part = {"type": "output_text", "text": reply["text"], "annotations": []}
    message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "content": [part], "status": status}
    output = [*reasoning, *([message | ({"phase": phase} if phase else {})] if reply["text"] else [])]
    for call in reply["calls"]:
        if "input" in call:  # openai/types/responses/response_custom_tool_call.py
            item = {"id": f"ctc_{next(ids)}", "type": "custom_tool_call", "input": call["input"]}
        else:
            item = {"id": f"fc_{next(ids)}", "type": "function_call", "status": status, "arguments": call["json"]}
        output.append(item | {"call_id": call["id"], "name": call["name"]})
    head = {"id": f"resp_{next(ids)}", "object": "response", "created_at": 1, "model": body["model"], "output": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    answer = head | {"status": status, "output": output, "usage": _openai_usage(reply["usage"], "input", "output")}
    answer |= {"incomplete_details": {"reason": cause}} if cause else {}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress"}},
        *(event | {"output_index": index} for index, item in enumerate(output) for event in _item_events(item)),
        {"type": f"response.{status}", "response": answer},
    ]
    return answer, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _item_events(item: dict) -> Iterator[dict]:
    at = {"item_id": item["id"]}
    if item["type"] == "message":
        (part,), at = item["content"], at | {"content_index": 0}
        yield {"type": "response.output_item.added", "item": item | {"content": [], "status": "in_progress"}}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **at}
        for piece in pieces(part["text"]):
            yield {"type": "response.output_text.delta", "delta": piece, "logprobs": [], **at}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **at}
        yield {"type": "response.content_part.done", "part": part, **at}
    elif item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": "", "status": "in_progress"}}
        for piece in pieces(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", "delta": piece, **at}
        yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"], **at}
    elif item["type"] == "custom_tool_call":
        yield {"type": "response.output_item.added", "item": item | {"input": ""}}
        for piece in pieces(item["input"]):
            yield {"type": "response.custom_tool_call_input.delta", "delta": piece, **at}
        yield {"type": "response.custom_tool_call_input.done", "input": item["input"], **at}
    else:  # openai/types/responses/response_reasoning_item_param.py: the content is whole only once the item is done
        partial = {"encrypted_content": item["encrypted_content"][:12]}
        yield {"type": "response.output_item.added", "item": item | partial}
    yield {"type": "response.output_item.done", "item": item}


def messages(body: dict, reply: dict, thinking: Iterable[dict] = ()) -> Answer:
    content = [*thinking, *([{"type": "text", "text": reply["text"]}] if reply["text"] else [])]
    content += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in reply["calls"]]
    stop = {"stop_reason": reply.get("finish", "tool_use" if reply["calls"] else "end_turn"), "stop_sequence": None}
    head = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    counts = reply["usage"]
    usage = counts and {
        "input_tokens": counts["input"],
        "cache_read_input_tokens": counts["cached"],
        "cache_creation_input_tokens": counts["written"],
        "output_tokens": counts["output"],
    }
    events = [{"type": "message_start", "message": head | {"usage": usage and usage | {"output_tokens": 1}}}]
    for index, block in enumerate(content):
        start, deltas = _block_deltas(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": counts and {"output_tokens": counts["output"]}})
    return head | stop | {"content": content, "usage": usage}, [*events, {"type": "message_stop"}]


def _block_deltas(block: dict) -> tuple[dict, list[dict]]:
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signature]
    text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]


def embeddings(body: dict, reply: dict) -> Answer:
    inputs = body["input"] if isinstance(body["input"], list) else [body["input"]]
    data = [{"object": "embedding", "index": index, "embedding": [0.6, 0.8]} for index in range(len(inputs))]
    usage = reply["usage"] and dict.fromkeys(("prompt_tokens", "total_tokens"), reply["usage"]["prompt"])
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}, []


WRITERS = {
    "completions": chat,
    "responses": responses,
    "messages": messages,
    "embeddings": embeddings,
    "count_tokens": lambda _, reply: ({"input_tokens": reply["usage"]["prompt"]}, []),
}

"""Chat completions, read leniently: servers that call themselves compatible leave much out."""

import json

from procfab_worker.gateway.draft import Draft, DraftCall, count_of
from procfab_worker.protocol import Message

PATH = "/openai/v1/chat/completions"
HEADERS: dict[str, str] = {}


def write(request: Message) -> Message:
    messages = [{k: v for k, v in message.items() if k != "thinking_blocks"} for message in request["messages"]]
    usage = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
    return usage | request | {"messages": messages}


def read(draft: Draft, reply: Message) -> None:
    choice = reply["choices"][0]
    _read_text(draft, choice["message"])
    for call in choice["message"].get("tool_calls") or ():
        draft.calls.append(DraftCall())
        _extend(draft.calls[-1], call)
    _read_usage(draft, reply)
    draft.finish_reason, draft.is_whole = choice.get("finish_reason"), True


def read_event(draft: Draft, event: Message) -> None:
    _read_usage(draft, event)
    for choice in event.get("choices") or ():
        delta = choice.get("delta") or {}
        _read_text(draft, delta)
        for piece in delta.get("tool_calls") or ():
            _extend(_call_for(draft, piece), piece)
        if reason := choice.get("finish_reason"):
            draft.finish_reason, draft.is_whole = reason, True


def _read_text(draft: Draft, message: Message) -> None:
    content = message.get("content") or message.get("refusal")
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    draft.say(content)


def _call_for(draft: Draft, piece: Message) -> DraftCall:
    """Some servers give every call the same index, or none. Then a new id, or a name after arguments, begins one."""
    index, id, name = piece.get("index"), piece.get("id"), (piece.get("function") or {}).get("name")
    call: DraftCall | None = draft.open.get(index)
    if call is None or (name and call.name and (id != call.id if id else _is_json(call.arguments))):
        draft.calls.append(call := DraftCall())
        draft.open[index] = call
    return call


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _extend(call: DraftCall, piece: Message) -> None:
    function = piece.get("function") or {}
    arguments = function.get("arguments") or ""
    call.id = call.id or str(piece.get("id") or "")
    call.name = call.name or str(function.get("name") or "")
    call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
    if "extra_content" in piece:  # Gemini refuses a transcript without its thought signatures
        call.echo["extra_content"] = piece["extra_content"]


def _read_usage(draft: Draft, body: Message) -> None:
    if usage := body.get("usage"):
        draft.usage = {"input": count_of(usage, "prompt_tokens"), "output": count_of(usage, "completion_tokens")}

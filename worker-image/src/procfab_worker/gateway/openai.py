"""Chat completions, read leniently: servers that call themselves compatible leave much out."""

import json

from procfab_worker.gateway.draft import Draft, DraftCall, count_of
from procfab_worker.protocol import Message

PATH = "/openai/v1/chat/completions"
HEADERS: dict[str, str] = {}

_NOT_SENT = ("origin", "thinking_chunks", "thinking_blocks", "reasoning_items")
_DETAIL_TEXTS = ("text", "summary")


def write(request: Message) -> Message:
    usage = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
    options = {name: value for name, value in request.items() if name != "prompt_cache"}  # these servers need no asking
    return usage | options | {"messages": [_message(message) for message in request["messages"]]}


def _message(message: Message) -> Message:
    written = {name: value for name, value in message.items() if name not in _NOT_SENT}
    if chunks := message.get("thinking_chunks"):
        content = message.get("content") or []
        written["content"] = [*chunks, *([{"type": "text", "text": content}] if isinstance(content, str) else content)]
    return written


def read(draft: Draft, reply: Message) -> None:
    choice = reply["choices"][0]
    _read_text(draft, choice["message"])
    _read_reasoning(draft, choice["message"])
    if isinstance(details := choice["message"].get("reasoning_details"), list) and details:
        draft.echo["reasoning_details"] = details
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
        _read_reasoning(draft, delta)
        for piece in delta.get("reasoning_details") or ():
            _extend_details(draft.echo.setdefault("reasoning_details", []), piece)
        for piece in delta.get("tool_calls") or ():
            _extend(_call_for(draft, piece), piece)
        if reason := choice.get("finish_reason"):
            if draft.finish_reason in (None, "stop", "tool_calls"):  # some follow any ending with a plain one
                draft.finish_reason = reason
            draft.is_whole = True


def _read_text(draft: Draft, message: Message) -> None:
    content = message.get("content")
    for part in content if isinstance(content, list) else [{"text": content}]:
        if part.get("type") == "thinking":
            _extend_chunks(draft.echo.setdefault("thinking_chunks", []), part)
        elif part.get("type") != "reasoning":
            draft.say(part.get("text"))
            draft.refuse(part.get("refusal"))
    draft.refuse(message.get("refusal"))


def _read_reasoning(draft: Draft, message: Message) -> None:
    for name in ("reasoning_content", "reasoning"):
        if isinstance(text := message.get(name), str):
            draft.echo[name] = draft.echo.get(name, "") + text
    if message.get("extra_content"):
        draft.echo["extra_content"] = message["extra_content"]


def _extend_details(details: list[Message], piece: Message) -> None:
    """OpenRouter streams an entry's text in pieces, and then its signature. Encrypted entries come whole."""
    last = details[-1] if details else {}
    is_open = last and not last.get("signature") and "data" not in piece
    if not (is_open and all(last.get(name) == piece.get(name) for name in ("type", "index"))):
        details.append(dict(piece))
        return
    for name, value in piece.items():
        if value:
            last[name] = (last.get(name) or "") + value if name in _DETAIL_TEXTS else value


def _extend_chunks(chunks: list[Message], piece: Message) -> None:
    """Mistral's thinking is a chunk of the content that holds chunks of text, and a stream has one for each token."""
    match chunks, piece.get("thinking"):
        case [*_, {"thinking": [*_, {"text": str()} as last]} as chunk], [] | [{"text": str()}]:
            last["text"] += "".join(each["text"] for each in piece["thinking"])
            chunk.update({name: value for name, value in piece.items() if name != "thinking" and value is not None})
        case _:
            chunks.append(piece)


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

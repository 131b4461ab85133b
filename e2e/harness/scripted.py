"""A model provider that says what it is told to, in both APIs. It runs on loopback, or alone as a pod's program.

It takes the first reply of its script that fits a call, and says "ok" when there is none. A reply is a dict:

    when       text that the call's JSON must hold, for calls whose order is not known
    repeat     True keeps the reply in the script
    text       what the model says
    calls      tool calls, each {name, arguments, id}; `arguments` may be a string that is not JSON, and `id` None
    finish     the finish or stop reason
    usage      {input, cached, written, output}, or None to report none; `output` is cut to the call's limit
    status     an HTTP error, with `message`
    body       the whole answer instead, as JSON or text
    headers    for the response
    events     the whole stream instead, as JSON objects or raw text
    delay      seconds to think before it answers
    hold       waits for `release()` after this many events; an answer that is not streamed waits before it starts
    cut        drops the connection after this many events, or half way through an answer that is not streamed
"""

import asyncio
import itertools
import json
import re
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiohttp import web

USAGE = {"input": 10, "cached": 0, "written": 0, "output": 5}
PORT, TLS_PORT = 8080, 8443

_ids = itertools.count(1)


class ScriptedProvider:
    def __init__(self) -> None:
        self.url = ""
        self.key: str | None = None  # if set, any other is refused
        self.replies: list[dict] = []
        self.calls: list[dict] = []  # each {path, query, headers, body, port}, and the `usage` that it was served
        self._released = asyncio.Event()
        self._tls: web.TCPSite | None = None
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/control", self._control)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    def script(self, *replies: dict) -> None:
        self.replies += replies

    def release(self) -> None:
        self._released.set()

    @asynccontextmanager
    async def serving(self, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator["ScriptedProvider"]:
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port).start()
        self.url = f"http://{host}:{self._runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await self._runner.cleanup()

    async def serve_tls(self, pem: str, port: int = 0) -> int:
        """Listens with this key and certificate, in place of any earlier ones. Returns the port."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with tempfile.NamedTemporaryFile("w") as file:
            print(pem, file=file, flush=True)
            tls.load_cert_chain(file.name)
        if self._tls:
            await self._tls.stop()
        self._tls = web.TCPSite(self._runner, self._runner.addresses[0][0], port, ssl_context=tls)
        await self._tls.start()
        return self._runner.addresses[-1][1]

    async def _control(self, request: web.Request) -> web.Response:
        order = await request.json()
        self.script(*order.get("script", ()))
        self.key = order.get("key", self.key)
        if "pem" in order:
            await self.serve_tls(order["pem"], TLS_PORT)
        if "release" in order:
            self.release()
        return web.Response(body=json.dumps(self.calls).encode(), content_type="application/json")

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        body, headers = await request.json(), {name.lower(): value for name, value in request.headers.items()}
        port = request.transport.get_extra_info("peername")[1]
        call = {"path": request.path, "query": request.query_string, "headers": headers, "body": body, "port": port}
        self.calls.append(call)
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        wrong_key = {"status": 401, "message": f"Incorrect API key provided: {key}"}
        reply = self._next(body) if self.key in (None, key) else wrong_key
        if "status" in reply or "body" in reply:
            error = {"error": {"type": "scripted_error", "message": reply.get("message", "scripted")}}
            return await self._answer(request, reply, reply.get("body", error))
        whole = _complete(reply, body)
        answer, events = _SPEAKERS[request.path.rpartition("/")[2]](body, whole)
        call["usage"] = whole["usage"]
        await asyncio.sleep(reply.get("delay", 0))
        if body.get("stream"):
            return await self._stream(request, reply, reply.get("events", events))
        return await self._answer(request, reply, answer)

    def _next(self, body: dict) -> dict:
        text = json.dumps(body, ensure_ascii=False)
        reply = next((reply for reply in self.replies if reply.get("when", "") in text), {})
        if reply and not reply.get("repeat"):
            self.replies.remove(reply)
        return reply

    async def _answer(self, request: web.Request, reply: dict, answer: object) -> web.StreamResponse:
        if "hold" in reply:
            await self._released.wait()
        is_text = isinstance(answer, str)
        data = (answer if is_text else json.dumps(answer)).encode()
        response = web.StreamResponse(status=reply.get("status", 200), headers=reply.get("headers"))
        response.content_type, response.content_length = "text/html" if is_text else "application/json", len(data)
        await response.prepare(request)
        await response.write(data[: len(data) // 2] if "cut" in reply else data)
        if "cut" in reply:
            request.transport.close()
        return response

    async def _stream(self, request: web.Request, reply: dict, events: list) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"} | reply.get("headers", {}))
        await response.prepare(request)
        for sent, event in enumerate(events):
            if sent == reply.get("hold"):
                await self._released.wait()
            if sent == reply.get("cut"):
                request.transport.close()
                break
            if not isinstance(event, str):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {json.dumps(event)}\n\n"
            await response.write(event.encode())
        return response


def _complete(reply: dict, body: dict) -> dict:
    calls = [{"id": f"call_{next(_ids)}", "arguments": {}} | call for call in reply.get("calls", ())]
    for call in calls:
        call["json"] = call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])
    if (usage := reply.get("usage", {})) is not None:
        usage = USAGE | usage
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
        usage["output"] = min(usage["output"], limit or usage["output"])
        usage["prompt"] = usage["input"] + usage["cached"] + usage["written"]
    return {"text": "" if calls else "ok"} | reply | {"calls": calls, "usage": usage}


def _pieces(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _openai_usage(usage: dict | None, input: str, output: str) -> dict | None:
    return usage and {
        f"{input}_tokens": usage["prompt"],
        f"{output}_tokens": usage["output"],
        "total_tokens": usage["prompt"] + usage["output"],
        f"{input}_tokens_details": {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]},
        f"{output}_tokens_details": {"reasoning_tokens": 0},
    }


def _chat(body: dict, reply: dict) -> tuple[dict, list]:
    head = {"id": f"chatcmpl-{next(_ids)}", "created": 1, "model": body["model"]}
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["json"]}}
        for call in reply["calls"]
    ]
    finish = reply.get("finish", "tool_calls" if calls else "stop")
    usage = _openai_usage(reply["usage"], "prompt", "completion")

    def chunk(finish: str | None = None, **delta: object) -> dict:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk(role="assistant"), *(chunk(content=piece) for piece in _pieces(reply["text"]))]
    for index, call in enumerate(calls):
        events.append(chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}]))
        for piece in _pieces(call["function"]["arguments"]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    events.append(chunk(finish))
    if usage and body.get("stream_options", {}).get("include_usage"):
        events.append(chunk() | {"choices": [], "usage": usage})
    message = {"role": "assistant", "content": reply["text"] or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "data: [DONE]\n\n"]


def _responses(body: dict, reply: dict) -> tuple[dict, list]:
    part = {"type": "output_text", "text": reply["text"], "annotations": []}
    output = [{"type": "message", "role": "assistant", "content": [part]}] if reply["text"] else []
    output += [
        {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": call["json"]}
        for call in reply["calls"]
    ]
    output = [item | {"id": f"item_{next(_ids)}", "status": "completed"} for item in output]
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": body["model"], "output": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    answer = head | {"status": "completed", "output": output, "usage": _openai_usage(reply["usage"], "input", "output")}

    def events() -> Iterator[dict]:
        yield {"type": "response.created", "response": head | {"status": "in_progress"}}
        for index, item in enumerate(output):
            yield {"type": "response.output_item.added", "output_index": index, "item": item | {"content": []}}
            if item["type"] == "message":
                at = {"item_id": item["id"], "output_index": index, "content_index": 0}
                yield {"type": "response.content_part.added", "part": part | {"text": ""}, **at}
                for piece in _pieces(reply["text"]):
                    yield {"type": "response.output_text.delta", "delta": piece, "logprobs": [], **at}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": answer}

    return answer, [event | {"sequence_number": number} for number, event in enumerate(events())]


def _messages(body: dict, reply: dict) -> tuple[dict, list]:
    content = [{"type": "text", "text": reply["text"]}] if reply["text"] else []
    content += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in reply["calls"]]
    stop = {"stop_reason": reply.get("finish", "tool_use" if reply["calls"] else "end_turn"), "stop_sequence": None}
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    counts = reply["usage"]
    usage = counts and {
        "input_tokens": counts["input"],
        "cache_read_input_tokens": counts["cached"],
        "cache_creation_input_tokens": counts["written"],
        "output_tokens": counts["output"],
    }
    events = [{"type": "message_start", "message": head | {"usage": usage and usage | {"output_tokens": 1}}}]
    for index, block in enumerate(content):
        if block["type"] == "text":
            start, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in _pieces(text)]
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": counts and {"output_tokens": counts["output"]}})
    return head | stop | {"content": content, "usage": usage}, [*events, {"type": "message_stop"}]


def _embeddings(body: dict, reply: dict) -> tuple[dict, list]:
    inputs = body["input"] if isinstance(body["input"], list) else [body["input"]]
    data = [{"object": "embedding", "index": index, "embedding": [0.6, 0.8]} for index in range(len(inputs))]
    usage = reply["usage"] and dict.fromkeys(("prompt_tokens", "total_tokens"), reply["usage"]["prompt"])
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}, []


_SPEAKERS = {
    "completions": _chat,
    "responses": _responses,
    "messages": _messages,
    "embeddings": _embeddings,
    "count_tokens": lambda _, reply: ({"input_tokens": reply["usage"]["prompt"]}, []),
}


async def _main() -> None:
    async with ScriptedProvider().serving("0.0.0.0", PORT):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_main())

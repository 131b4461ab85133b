"""Requests in each dialect, for the tests of the profiles themselves."""

from e2e.harness.scripted.profile import Request

USER = {"role": "user", "content": "Hello"}
OBJECT = {"type": "object", "properties": {"text": {"type": "string"}}}
VERSION = {"anthropic-version": "2023-06-01"}


def chat(*messages, **fields):
    return Request("/v1/chat/completions", {"model": "m", "messages": [USER, *messages]} | fields, {})


def responses(*items, **fields):
    return Request("/v1/responses", {"model": "m", "input": [USER, *items], "store": False} | fields, {})


def messages(*turns, headers=VERSION, **fields):
    return Request("/v1/messages", {"model": "m", "max_tokens": 1000, "messages": [USER, *turns]} | fields, headers)


def chat_tool(schema=OBJECT, name="f", **more):
    return {"type": "function", "function": {"name": name, "parameters": schema} | more}


def responses_tool(schema=OBJECT, name="f", **more):
    return {"type": "function", "name": name, "parameters": schema, "strict": False} | more


def messages_tool(schema=OBJECT, name="f", **more):
    return {"name": name, "input_schema": schema} | more


def chat_step(id="abcdefghi", arguments="{}", call=(), **fields):
    """A call and its result."""
    made = {"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}} | dict(call)
    result = {"role": "tool", "tool_call_id": id, "content": "done"}
    return {"role": "assistant", "content": None, "tool_calls": [made]} | fields, result


def responses_step(id="call_1"):
    made = {"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}
    return made, {"type": "function_call_output", "call_id": id, "output": "done"}


def messages_step(*ids):
    made = [{"type": "tool_use", "id": id, "name": "f", "input": {}} for id in ids]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "done"} for id in ids]
    return {"role": "assistant", "content": made}, {"role": "user", "content": results}


def served(profile, request, **reply):
    """The whole answer and its events."""
    assert profile.check(request) is None
    return profile.answer(request, profile.complete(request, reply))

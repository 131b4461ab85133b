"""A model provider that says what it is told to, in both APIs. It runs on loopback, or alone as a pod's program.

It takes the first reply of its script that fits a call, and says "ok" when there is none. A reply is a dict:

    when       text that the call's JSON must hold, for calls whose order is not known
    repeat     True keeps the reply in the script
    text       what the model says
    calls      tool calls, each {name, arguments, id}; `arguments` may be a string that is not JSON, and `id` None
               In Responses, one with the text `input` in place of `arguments` calls a custom tool
    finish     the finish or stop reason; Responses and the profiles translate `length` and `content_filter`
    usage      {input, cached, written, output}, or None to report none; `output` is cut to the call's limit
    status     an HTTP error, with `message`
    body       the whole answer instead, as JSON or text
    headers    for the response
    events     the whole stream instead, as JSON objects or raw text
    delay      seconds to think before it answers
    hold       waits for `release()` after this many events; an answer that is not streamed waits before it starts
    cut        drops the connection after this many events, or half way through an answer that is not streamed

By default it accepts any request. With a profile it refuses what that provider refuses, and a refused call takes no
reply from the script. It also reasons before each answer, and counts the usage from the request. A reply may then have:

    reasoning  the tokens that it reasons for, or 0 for none; if they use up the call's limit, it says nothing
"""

from e2e.harness.scripted.profiles import PROFILES
from e2e.harness.scripted.server import PORT, TLS_PORT, ScriptedProvider

__all__ = ["PORT", "PROFILES", "TLS_PORT", "ScriptedProvider"]

"""Azure OpenAI's v1 API: OpenAI's rules, another header for the key, and a content filter.

Sources: openai/lib/azure.py, https://docs.litellm.ai/docs/errors/azure/content-filter and
https://learn.microsoft.com/en-us/answers/questions/1533887.
"""

from e2e.harness.scripted import answers
from e2e.harness.scripted.profile import CHAT, Request
from e2e.harness.scripted.profiles.openai import OpenAI

_SAFE = {name: {"filtered": False, "severity": "safe"} for name in ("hate", "self_harm", "sexual", "violence")}
_UNSAFE = _SAFE | {"violence": {"filtered": True, "severity": "high"}}

# A reply for a script. For an answer that is filtered, give a reply the `finish` "content_filter".
PROMPT_FILTERED = {
    "status": 400,
    "body": {
        "error": {
            "message": "The response was filtered due to the prompt triggering Azure OpenAI's content management "
            "policy. Please modify your prompt and retry.",
            "type": None,
            "param": "prompt",
            "code": "content_filter",
            "status": 400,
            "innererror": {"code": "ResponsibleAIPolicyViolation", "content_filter_result": _UNSAFE},
        }
    },
}


class Azure(OpenAI):
    base_path = "/openai/v1"

    def key(self, headers: dict) -> str:
        return headers.get("api-key") or super().key(headers)

    def answer(self, request: Request, reply: dict) -> answers.Answer:
        answer, events = super().answer(request, reply)
        if request.dialect != CHAT:
            return answer, events
        verdict = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": _SAFE}]}
        answer["choices"][0]["content_filter_results"] = _UNSAFE if reply.get("finish") == "content_filter" else _SAFE
        first = {"id": "", "object": "", "created": 0, "model": "", "choices": []}
        return answer | verdict, [first | verdict, *events]

"""Why a call has no answer, in the shape that each API's SDK reads."""

from dataclasses import dataclass, field
from typing import Literal

from aiohttp import web

from procfab.model.fields import Object
from procfab.model.reasons import Cause, Reason

Api = Literal["OpenAI", "Anthropic"]


@dataclass(eq=False)
class Fault(Exception):
    status: int
    type: str
    message: str
    is_transient: bool = False  # whether the same call may succeed later
    details: Object = field(default_factory=dict)  # a provider's own `code` and `param`
    retry_after: float | None = None
    is_broken: bool = False  # the answer stopped short, with no word from the provider
    was_retried: bool = False  # by the gateway, so the client's tries would multiply those
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def is_unavailable(self) -> bool:
        """Whether the fault lies with the provider, so that another may do better."""
        return self.status in (408, 429) or self.status >= 500

    def body(self, api: Api) -> Object:
        error = {"type": self.type, "message": self.message}
        if api == "Anthropic":
            return {"type": "error", "error": error}
        return {"error": {**error, "code": self.type, "param": None, **self.details}}

    def response(self, api: Api) -> web.Response:
        headers = {"x-should-retry": "true" if self.is_transient and not self.was_retried else "false", **self.headers}
        if self.is_transient and not self.is_broken:
            headers["Procfab-Outage"] = "true"
        if self.retry_after is not None:
            headers["retry-after"] = f"{self.retry_after:.0f}"
        return web.json_response(self.body(api), status=self.status, headers=headers)


class Rejection(Fault):
    """The provider turned the call down, or never had it, so there is nothing to pay."""


class NotGranted(Exception):
    """The call asks for what the process may not have. It goes into the journal."""


def refused(cause: Cause) -> Fault:
    return Fault(402 if cause.reason == Reason.BUDGET_EXCEEDED else 403, cause.reason, cause.message)


def invalid(message: str, status: int = 400) -> Fault:
    return Fault(status, "invalid_request_error", message)

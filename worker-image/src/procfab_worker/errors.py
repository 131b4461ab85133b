"""The exceptions that `ctx` raises."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from procfab_worker.context import Exit

_OVERFLOW = (
    r"context.{0,20}(length|size|window|limit)|(prompt|input).{0,20}too (long|large)|too many (input )?tokens"
    r"|inputs?.? tokens?.{0,40}(exceed|must be)|exceed(s|ed)? .{0,20}(max.{0,30}(tokens|length)|token limit)"
    r"|maximum (model|prompt) length|request.{0,20}too.large|reduce the length"
)


class ProcfabError(Exception):
    """The base of every exception that `ctx` raises."""


class Denied(ProcfabError):
    """The contract does not grant this, or a person refused it."""


class Deadlock(ProcfabError):
    """The specialist is itself waiting, directly or not, for the process that asked."""


class Invalid(ProcfabError, ValueError):
    """A value or a call that cannot be accepted as it is."""


class OutcomeUnknown(ProcfabError):
    """Work with side effects began, and whether it finished is not known."""


class ChildFailed(ProcfabError):
    """A child, or a request to a specialist, ended without an answer."""

    def __init__(self, exit: "Exit") -> None:
        super().__init__(exit)
        self.exit = exit
        self.reason = exit.reason

    def __str__(self) -> str:
        detail = f": {self.exit.message}" if self.exit.message else ""
        return f'process "{self.exit.name}" ended as {self.exit.phase} ({self.reason}){detail}'


class _HttpError(ProcfabError):
    def __init__(self, status: int, message: str = "") -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})" if self.status else self.message


class KubeError(_HttpError):
    """The Kubernetes API refused a call. `status` is its HTTP status, or 0 if it gave none."""


class ModelError(_HttpError):
    """A model gave no reply. `status` is the HTTP status of the refusal, or 0 if there was none.

    `code` is the provider's own code for it, such as `context_length_exceeded`, if it gave one.
    """

    code: str | None = None

    def __init__(self, status: int, message: str = "", *, code: str | None = None) -> None:
        super().__init__(status, message)
        self.code = code

    @property
    def is_overflow(self) -> bool:
        """Whether the provider refused the conversation as too long."""
        is_named = re.search(_OVERFLOW, f"{self.code}: {self.message}", re.IGNORECASE)
        return self.status == 413 or (self.status in (400, 422) and bool(is_named))


class ToolError(ProcfabError):
    """A tool gave no result: its server is down, or refused the call."""


class CommandFailed(ProcfabError):
    """A `command` worker gave no answer."""

"""What `ctx` asks of the gateway, apart from how it is carried."""

from collections.abc import Callable
from typing import Protocol

from procfab_worker.errors import ModelError
from procfab_worker.protocol import Message

MAX_BROKEN_REPLIES = 3  # each one is paid for

Listener = Callable[[str | None], None]
"""Takes each piece of a reply's text, and None when those so far are void because the call starts over."""


class Unavailable(ModelError):
    """The fault lies with the provider, so another may do better. If it is transient, so may a later call."""

    def __init__(
        self, status: int, message: str, *, is_transient: bool = False, is_paid: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(status, message)
        self.is_transient = is_transient
        self.is_paid = is_paid  # the model had begun to write
        self.retry_after = retry_after


class Gateway(Protocol):
    async def capabilities(self) -> Message: ...

    async def time_left(self) -> float | None:
        """Seconds until the request's deadline."""

    async def chat(
        self, model: Message, request: Message, listener: Listener | None, *, brief: bool = False
    ) -> Message:
        """`model` is an entry of the capabilities, and `request` is OpenAI-shaped. Returns `Draft.finish()`.

        `brief` gives up soon on a provider that is unavailable, for a caller that will call again or elsewhere.
        """

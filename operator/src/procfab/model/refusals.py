"""Why an operation is not done. Each adapter puts a refusal into its own protocol's terms."""


class Refused(Exception):
    """`reason` is one word for programs, and the message is for people."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class _Named(Refused):
    """A refusal whose reason is the name of its class."""

    def __init__(self, message: str) -> None:
        super().__init__(type(self).__name__, message)


class NotFound(_Named):
    pass


class AlreadyExists(_Named):
    pass


class KeyReused(_Named):
    """An idempotency key has come again with another body."""


class Rejected(_Named):
    """Kubernetes refuses the object."""


class Unavailable(_Named):
    """The same call may succeed in a moment."""


class AlreadyDecided(_Named):
    """The message says by whom, or that the decision expired."""


class NotAPerson(_Named):
    """No worker decides, whatever rights it has been given."""


class Unsuitable(_Named):
    """The answer does not suit the question, or several questions are open and none is named."""


class NotRetryable(_Named):
    """The request is open, succeeded, or is not one that a caller made."""


class TooLarge(_Named):
    pass


class NoRoom(_Named):
    """Files have nowhere to go, or their volume is full."""

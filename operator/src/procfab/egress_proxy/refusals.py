"""Why a client gets no tunnel."""


class Refusal(Exception):
    """`reason` is one word, for the log and the metric."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Failure(Refusal):
    """The rules allow the connection, but it could not be made."""

"""The ways in which talking to a ToolServer goes wrong."""


class Fault(Exception):
    """The server did not act, or said itself that the call failed."""


class Unauthorized(Fault):
    """It refused the credential."""


class SessionLost(Fault):
    """It has forgotten the session, as after a restart."""


class Unfinished(Fault):
    """It asks for the call to be sent again, with the state that it gives."""

    def __init__(self, state: str) -> None:
        self.state = state


class Unknown(Fault):
    """The call may have reached it, and no answer came."""

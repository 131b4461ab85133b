"""What a handler imports: the exceptions that `ctx` raises, and the types that it is given."""

from typing import TYPE_CHECKING

from procfab_worker.errors import (
    ChildFailed,
    Deadlock,
    Denied,
    Invalid,
    KubeError,
    ModelError,
    OutcomeUnknown,
    ProcfabError,
    ToolError,
)

if TYPE_CHECKING:
    from procfab_worker.context import Alarm, Child, Context, Document, Exit
    from procfab_worker.files import is_reference
    from procfab_worker.replies import BackgroundCall, Reply, ToolCall, ToolResult

__all__ = [
    "Alarm",
    "BackgroundCall",
    "Child",
    "ChildFailed",
    "Context",
    "Deadlock",
    "Denied",
    "Document",
    "Exit",
    "Invalid",
    "KubeError",
    "ModelError",
    "OutcomeUnknown",
    "ProcfabError",
    "Reply",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "is_reference",
]


def __getattr__(name: str) -> object:
    # Lazy, so that the entry point can handle SIGTERM before it pays for importing asyncio.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from procfab_worker import context, files, replies

    return getattr(context, name, None) or getattr(replies, name, None) or getattr(files, name)

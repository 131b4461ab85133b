"""Runners: the kinds of worker. A runner handles a turn's event, with nothing but `ctx`."""

from typing import Any, Protocol

from procfab_worker.context import Context
from procfab_worker.protocol import Message
from procfab_worker.runners.python import PythonRunner

BUILT_IN_AGENT = "procfab_worker.runners.agent"


class Runner(Protocol):
    module: str
    """The name of the module whose exceptions its steps may raise."""

    async def handle(self, ctx: Context, kind: str, event: Any) -> object:
        """Return the answer, or None."""

    def close(self) -> None: ...


def load(hello: Message) -> Runner:
    if hello.get("script") is not None:
        return PythonRunner.from_script(hello["script"])
    return PythonRunner.from_handler(hello["handler"] or BUILT_IN_AGENT)

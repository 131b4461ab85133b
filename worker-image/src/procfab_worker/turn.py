"""One turn: run the handler against the journal, then commit or fail."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any, TypeVar

from procfab_worker import failures, values
from procfab_worker.activity import Activity
from procfab_worker.chat import Models
from procfab_worker.context import Changes, Context
from procfab_worker.effects import Effects
from procfab_worker.errors import Invalid
from procfab_worker.exchange import Exchange
from procfab_worker.files import Copies, Files
from procfab_worker.gateway import Gateway
from procfab_worker.host import Host
from procfab_worker.journal import Journal
from procfab_worker.kube import KubeApi
from procfab_worker.output import Output
from procfab_worker.protocol import Fenced, Link, Message, Refused, TurnOver
from procfab_worker.runners import BUILT_IN_AGENT, Runner

if TYPE_CHECKING:
    from procfab_worker.workspace.access import Workspace

MAX_MESSAGE_CHARS = 2000
MAX_PROGRESS_CHARS = 256  # the kernel keeps no more

T = TypeVar("T")


class Turn:
    def __init__(
        self,
        link: Link,
        host: Host,
        runner: Runner,
        kube: KubeApi,
        gateway: Gateway,
        copies: Copies,
        workspace: "Workspace | None",
        hello: Message,
        turn: Message,
    ) -> None:
        self._link = link
        self._host = host
        self._runner = runner
        self._workspace = workspace
        self._turn = turn
        self._limits = values.Limits(hello["limits"]["valueBytes"], hello["limits"]["depth"])
        self._activity = Activity()
        self.journal = Journal(self._activity)
        self.journal.receive(turn["finished"])
        self._exchange = Exchange(link, turn["id"], self.journal, self._activity)
        self._effects = Effects(self.journal, self._exchange, self._activity, self._limits, host.mask, runner.module)
        self._changes = Changes()
        self._output = Output(link, turn["id"], host.mask, self._limits.value_bytes)
        self._progress = ""
        models = Models(gateway, self._effects, self._output, self._report_wait, runner.module == BUILT_IN_AGENT)
        files = Files(copies, self._effects)
        self._ctx = Context(
            hello, turn, self._effects, self._changes, kube, models, files, self._report, self._output.add, workspace
        )

    async def run(self) -> None:
        """Return when the turn is over. Raises `Fenced` if it was taken from this pod."""
        self._host.set_turn(self._turn["id"])
        try:
            outcome = await self._supervise()
        finally:
            self._host.set_turn(None)
        with contextlib.suppress(TurnOver):  # the first try got through, and only its reply was lost
            if isinstance(outcome, BaseException):
                await self._fail(outcome)
            else:
                await self._commit(outcome)

    async def _supervise(self) -> Message | BaseException:
        """What to commit, or why not."""
        # These start outside the activity: they are not the handler's work.
        handing_over = asyncio.create_task(self.journal.hand_over())
        watching = asyncio.create_task(self._exchange.watch(self._before_parking))
        senders = list(
            map(asyncio.create_task, (self._exchange.send(), self._host.relay_progress(), self._output.relay()))
        )
        handler = self._activity.start(self._handle())
        tasks: list[asyncio.Task[Any]] = [handler, handing_over, watching, *senders]
        try:
            await _await_beside(handler, [handing_over, watching, *senders])
            handing_over.cancel()
            watching.cancel()
            self._activity.cancel()
            tasks.append(winding_up := asyncio.create_task(self._wind_up()))
            await _await_beside(winding_up, senders)
            winding_up.result()
            return _outcome(handler)
        except Refused as error:
            return error
        except (Fenced, TurnOver) as error:
            self._host.fenced()
            raise Fenced(*error.args) from None
        finally:
            # Closing comes first, so that nothing the handler does as it unwinds has any effect.
            self._effects.closed = True
            self._activity.cancel()
            for task in tasks:
                task.cancel()
                task.add_done_callback(_outcome)  # or asyncio logs an exception that was never retrieved

    async def _handle(self) -> Message:
        try:
            if self._workspace:
                await self._workspace.prepare(self._report)
            answer = await self._runner.handle(self._ctx, self._turn["kind"], values.copy(self._turn["event"]))
        finally:
            self._effects.closed = True
            self._exchange.stop_watching()  # at once: with only leftover tasks, the turn would look ready to park
        return self._to_commit(answer)

    async def _before_parking(self) -> None:
        await self._output.flush()
        await self._host.flush_progress()

    async def _wind_up(self) -> None:
        await self._activity.settle()
        await self._exchange.flush()
        await self._output.flush(final=True)
        await self._host.flush_progress()

    def _to_commit(self, answer: object) -> Message:
        if not isinstance(self._ctx.state, dict):
            raise Invalid(f"ctx.state has type {type(self._ctx.state).__name__}; it must stay a dict")
        body: Message = {
            "read": list(self._changes.read),
            "alarms": list(self._changes.alarms),
            "cancelAlarms": list(self._changes.cancelled_alarms),
        }
        state = values.checked(self._ctx.state, "ctx.state", self._limits)
        if values.encode(state) != values.encode(self._turn["state"] or {}):  # `==` takes 1 for True
            body["state"] = state
        if answer is not None:
            body["answer"] = values.checked(answer, "result", self._limits)
        return body

    async def _commit(self, body: Message) -> None:
        try:
            await self._link.call("commit", {"turn": self._turn["id"], **body})
        except Refused as error:
            await self._fail(error)

    async def _fail(self, error: BaseException) -> None:
        self._host.log(failures.trace(error))
        body = {
            "turn": self._turn["id"],
            "reason": failures.reason(error),
            "message": self._shown(failures.message(error), MAX_MESSAGE_CHARS),
            "logTail": self._host.tail.text(),
        }
        await self._link.call("fail", body)

    def _report(self, text: str) -> None:
        self._progress = text
        self._host.progress(self._shown(text, MAX_PROGRESS_CHARS))

    def _report_wait(self, text: str | None) -> None:
        """Stands in the place of the handler's own progress, until it is None."""
        if not self._effects.closed:
            self._host.progress(self._shown(text or self._progress, MAX_PROGRESS_CHARS))

    def _shown(self, text: str, limit: int) -> str:
        text = self._host.mask.text(text)  # before the cut, which could leave half a secret
        return text if len(text) <= limit else text[: limit - 1] + "…"


async def _await_beside(work: asyncio.Task[Any], services: list[asyncio.Task[None]]) -> None:
    """Wait for `work`. A service ends only by raising, and then so does this."""
    await asyncio.wait([work, *services], return_when=asyncio.FIRST_COMPLETED)
    for service in services:
        if service.done():
            service.result()


def _outcome(task: asyncio.Task[T]) -> T | BaseException:
    try:
        return task.result()
    except BaseException as error:
        return error

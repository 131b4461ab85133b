"""Who is examined next, and by which helper."""

import asyncio
import hashlib
import json
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import cached_property

from procfab.examiner.helper import Helper, NoHelper, Overrun, Ration
from procfab.rules.exams import Exam, Findings

QUICK = Ration(seconds=0.1, memory=192 * 2**20)
MAX_MEMORY = 512 * 2**20  # with the quick helper and the operator, this fits the chart's 1 GiB
_QUICK_CHARS = 2**20  # more takes much of the quick ration only to parse
_SLOW_FOR = 60.0
_SLOW_CONTRACTS = 3  # with so many, the whole namespace goes to the slow lane: new contracts cost a tenant nothing
_WAITING_CHARS = 32 * 2**20  # for one namespace
_REMEMBERED_CHARS = 8 * 2**20
_PATIENCE = 0.25
_ABANDONED_AFTER = 30.0  # twice the reconciler's longest pause between tries

_is_impatient = ContextVar("is_impatient", default=False)


class StillExamining(Exception):
    """The exam goes on, and its findings will be there for the next try."""

    is_transient = True


@contextmanager
def impatiently() -> Iterator[None]:
    """For callers that all tenants share: a wait for a slow exam ends in `StillExamining`."""
    token = _is_impatient.set(True)
    try:
        yield
    finally:
        _is_impatient.reset(token)


@dataclass(frozen=True)
class Paper:
    """An exam, and whose it is."""

    namespace: str
    contract: str
    exam: Exam

    @cached_property
    def key(self) -> bytes:
        digest = hashlib.sha256(json.dumps([self.namespace, self.contract, self.exam.items]).encode())
        for value in (self.exam.input, self.exam.result):
            digest.update(b"\n" + value.encode())
        return digest.digest()

    @property
    def line(self) -> str:
        """A contract's own exam has a line to itself, so that a mended one need not wait behind what it will mend."""
        return f"{self.contract}/spec" if self.exam.items[0].only_compiles else self.contract

    @property
    def size(self) -> int:
        return len(self.exam.input) + len(self.exam.result) + sum(len(item.source) for item in self.exam.items)


class _Lane:
    """Namespaces take turns, and within each its contracts do. A turn ends when its paper is done."""

    def __init__(self, examine: Callable[[Paper], Awaitable[None]]) -> None:
        self._examine = examine
        self._waiting: OrderedDict[str, OrderedDict[str, deque[Paper]]] = OrderedDict()
        self._serving: asyncio.Task[None] | None = None

    def add(self, paper: Paper) -> None:
        self._waiting.setdefault(paper.namespace, OrderedDict()).setdefault(paper.line, deque()).append(paper)
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve(), context=Context())

    def close(self) -> None:
        if self._serving:
            self._serving.cancel()

    async def _serve(self) -> None:
        while self._waiting:
            namespace, contracts = next(iter(self._waiting.items()))
            contract, papers = next(iter(contracts.items()))
            await self._examine(papers.popleft())
            contracts.move_to_end(contract)
            self._waiting.move_to_end(namespace)
            if not papers:
                del contracts[contract]
            if not contracts:
                del self._waiting[namespace]


@dataclass
class _Pending:
    since: float
    done: asyncio.Future[NoHelper | None]
    asked_at: float = 0.0
    waiters: int = 0


@dataclass
class _Open:
    """One namespace's papers that have no findings yet, oldest first."""

    papers: dict[bytes, _Pending] = field(default_factory=dict)
    size: int = 0


class Examiner:
    def __init__(self, seconds: float) -> None:
        self.overruns = 0
        self._quick_helper = Helper(Ration(min(QUICK.seconds, seconds), QUICK.memory))
        self._slow_helper = Helper(Ration(seconds, MAX_MEMORY))
        self._quick, self._slow = _Lane(self._examine_quickly), _Lane(self._examine_slowly)
        self._open: dict[str, _Open] = {}
        self._slow_until: dict[str, dict[str, float]] = {}
        self._known: OrderedDict[bytes, Findings] = OrderedDict()
        self._known_size = 0

    def known(self, paper: Paper) -> Findings | None:
        return self._known.get(paper.key)

    async def findings(self, paper: Paper) -> Findings:
        while (found := self.known(paper)) is None:
            self._hand_in(paper)
            waiting = self._open[paper.namespace].papers
            oldest = next(iter(waiting.values()))
            pending = waiting.get(paper.key, oldest)  # without room, it waits for some
            # Counted from the oldest, so that a namespace with a backlog keeps nobody waiting again and again.
            patience = oldest.since + _PATIENCE - time.monotonic() if _is_impatient.get() else None
            pending.waiters += 1
            try:
                await asyncio.wait([pending.done], timeout=patience)
            finally:
                pending.waiters, pending.asked_at = pending.waiters - 1, time.monotonic()
            if not pending.done.done():
                raise StillExamining(f'the schemas and rules of contract "{paper.contract}" are still being checked')
            if failure := pending.done.result():
                raise NoHelper(*failure.args)
        return found

    async def examine(self, papers: Collection[Paper]) -> dict[bytes, Findings]:
        """By each paper's key. What a caller gives up on is still examined, if somebody asks for it again in time."""
        for paper in papers:
            self._hand_in(paper)
        return {paper.key: await self.findings(paper) for paper in papers}

    def close(self) -> None:
        for lane, helper in ((self._quick, self._quick_helper), (self._slow, self._slow_helper)):
            lane.close()
            helper.stop()

    def _hand_in(self, paper: Paper) -> None:
        if paper.key in self._known:
            return
        waiting = self._open.setdefault(paper.namespace, _Open())
        if paper.key not in waiting.papers and waiting.size < _WAITING_CHARS:
            waiting.papers[paper.key] = _Pending(time.monotonic(), asyncio.get_running_loop().create_future())
            waiting.size += paper.size
            self._quick.add(paper)
        if pending := waiting.papers.get(paper.key):
            pending.asked_at = time.monotonic()

    async def _examine_quickly(self, paper: Paper) -> None:
        if paper.size > _QUICK_CHARS or self._is_known_to_be_slow(paper):
            self._slow.add(paper)
        elif isinstance(outcome := await _attempt(self._quick_helper, paper), Overrun):
            self._slow_until.setdefault(paper.namespace, {})[paper.line] = time.monotonic() + _SLOW_FOR
            self._slow.add(paper)
        else:
            self._finish(paper, outcome)

    async def _examine_slowly(self, paper: Paper) -> None:
        pending = self._open[paper.namespace].papers[paper.key]
        if not pending.waiters and time.monotonic() - pending.asked_at > _ABANDONED_AFTER:
            self._finish(paper, None)  # its process was deleted, or its contract mended
            return
        outcome = await _attempt(self._slow_helper, paper)
        self._slow_helper.stop()  # what one paper leaves in memory must not count against the next
        if isinstance(outcome, Overrun):
            self.overruns += 1
            outcome = {outcome.item.place: _too_costly(paper, outcome, self._slow_helper.ration)}
        self._finish(paper, outcome)

    def _is_known_to_be_slow(self, paper: Paper) -> bool:
        now = time.monotonic()
        slow = {name: until for name, until in self._slow_until.pop(paper.namespace, {}).items() if until > now}
        if slow:
            self._slow_until[paper.namespace] = slow
        return paper.line in slow or len(slow) >= _SLOW_CONTRACTS

    def _finish(self, paper: Paper, outcome: Findings | NoHelper | None) -> None:
        waiting = self._open[paper.namespace]
        waiting.papers.pop(paper.key).done.set_result(outcome if isinstance(outcome, NoHelper) else None)
        waiting.size -= paper.size
        if not waiting.papers:
            del self._open[paper.namespace]
        if isinstance(outcome, dict):
            self._known[paper.key] = outcome
            self._known_size += _weight(outcome)
            while self._known_size > _REMEMBERED_CHARS:
                self._known_size -= _weight(self._known.popitem(last=False)[1])


async def _attempt(helper: Helper, paper: Paper) -> Findings | Overrun | NoHelper:
    try:
        return await helper.examine(paper.exam)
    except NoHelper as error:
        return error


def _weight(findings: Findings) -> int:
    return 256 + sum(map(len, findings.values()))


def _too_costly(paper: Paper, overrun: Overrun, ration: Ration) -> str:
    cost = f"{ration.memory // 2**20} MiB of memory, or too deep a stack"
    if overrun.is_of_time:
        cost = f"{ration.seconds:g}s of CPU time (the chart's limits.checkTime)"
    if overrun.item.only_compiles:
        return f"compiling it takes more than {cost}; simplify it"
    value = "input" if overrun.item.kind == "input" else "answer"
    what = f'{overrun.item.place} of contract "{paper.contract}"'
    return f"checking the {value} against {what} takes more than {cost}; simplify that, or make the {value} smaller"

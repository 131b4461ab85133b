"""Runs operations in transactions, and tells listeners what each one changed."""

import copy
import math
import secrets
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from procfab.examiner.lanes import Examiner
from procfab.kernel import cues, routine, terms
from procfab.kernel.advance import settle
from procfab.kernel.cues import Cue, Topic
from procfab.kernel.exams import Exams
from procfab.kernel.facts import Fact, ModelCalled, ToolCallDue
from procfab.kernel.work import Notice, Work
from procfab.model.contract import Version
from procfab.model.fields import seconds
from procfab.model.records import Decision, Event, Pod, Process, Record, Request
from procfab.model.settings import Settings
from procfab.store.base import Store
from procfab.store.channel import Channel
from procfab.store.connection import StoreError
from procfab.store.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")

# Changes that nobody outside the transaction needs to hear of.
_QUIET = {"counter", "seen_at", "active_at", "revision", "reserved"}


@dataclass(frozen=True)
class News:
    """What a committed transaction changed. It only says "look again": the store has the truth."""

    processes: list[Process]
    warm_pods: list[Pod]  # those just claimed included
    messages: list[str]
    ended: list[tuple[Process, Request]]
    notices: list[Notice]
    facts: list[Fact]
    is_routine: bool  # status is all that it affects, and that may lag


@dataclass
class _Hearing:
    """When workers could be heard. Their silence at other times counts for nothing."""

    since: float
    until: float = math.inf

    def start_as_of(self, now: float) -> float:
        if now > self.until:
            self.since = now
        return self.since


def _ordered_id() -> str:
    """It starts with the time, so that new rows share the pages of their indexes, and sort as they were made."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 10**6)
    return f"{milliseconds:012x}{nanoseconds >> 4:04x}{secrets.token_hex(8)}"


class Kernel:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        clock: Callable[[], float] = time.time,
        new_id: Callable[[], str] = _ordered_id,
        channel: Channel | None = None,
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.store_id = store.identity
        self.examiner = Examiner(seconds(settings.limits.check_time))
        self.listeners: list[Callable[[News], None]] = []  # of this replica's commits, so that each is heard once
        self.watchers: list[Callable[[list[Cue]], None]] = []  # of every replica's
        # By process: what to do in the transaction that gives it a new turn. It only saves a commit.
        self.on_turn: dict[str, Callable[[Work], None]] = {}
        self.transactions = Counter(read=0, write=0)
        self._store = store
        self._new_id = new_id
        self._runner = new_id()
        self._channel = channel
        self._term: int | None = None
        self._hearing = _Hearing(clock())
        self._versions: OrderedDict[str, Version] = OrderedDict()

    async def run(self, operation: Callable[Concatenate[Work, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        exams = Exams(self.examiner)

        def change(tx: Transaction) -> tuple[T, News, list[Cue]] | None:
            now = self.clock()
            since = self._hearing.start_as_of(now)
            work = Work(tx, now, self.settings, since, self._runner, self._new_id, self._versions, exams)
            if self._term is not None and terms.current(work) != self._term:
                return None
            with exams.without_guessing():
                result = operation(work, *args, **kwargs)
                settle(work)
                self._offer_turns(work)
            self.transactions["write" if tx.changed else "read"] += 1
            news = _news(work)
            given = [*work.cues, *_cues(news)]
            if self._channel:
                for message in cues.pack(self._runner, given):
                    self._channel.send(tx, message)
            return result, news, given

        try:
            outcome = await exams.until_sure(
                lambda: self._store.transact(change, lambda outcome: self._announce(*outcome[1:]) if outcome else None)
            )
        except StoreError:
            self.resume_listening()  # heartbeats have fared no better
            raise
        if outcome is None:
            raise terms.Deposed("another replica has become the leader")
        return outcome[0]

    def under(self, term: int) -> "Kernel":
        """The same kernel, for a leader: it runs nothing once another term has begun."""
        fenced = copy.copy(self)
        fenced._term = term
        return fenced

    async def hear_other_replicas(self) -> None:
        """Runs until cancelled."""

        def hear(message: str) -> None:
            sender, given = cues.unpack(message)
            if sender != self._runner:
                self._cue(given)

        assert self._channel
        await self._channel.listen(hear, lambda: self._cue([Cue(Topic.EVERYTHING)]))

    def resume_listening(self) -> None:
        """Workers could not be heard until now, so their silence so far counts for nothing."""
        self._hearing.since = self.clock()

    def listen_until(self, time: float) -> None:
        """If this has not been called again by then, the replica was frozen, or cut off from the store."""
        self._hearing.start_as_of(self.clock())
        self._hearing.until = time

    def _offer_turns(self, work: Work) -> None:
        for process in [record for record, columns in work.tx.changed.items() if "turn" in columns]:
            if offer := self.on_turn.get(process.id):
                offer(work)
                settle(work)

    def _announce(self, news: News, given: list[Cue]) -> None:
        for listener in self.listeners:
            listener(news)
        if given:
            self._cue(given)

    def _cue(self, given: list[Cue]) -> None:
        for watcher in self.watchers:
            watcher(given)


def _news(work: Work) -> News:
    changed: dict[Record, set[str]] = {r: loud for r, columns in work.tx.changed.items() if (loud := columns - _QUIET)}
    requests = [record for record in changed if isinstance(record, Request)]
    processes = {record.id: record for record in changed if isinstance(record, Process)}
    for part in (record for record in changed if isinstance(record, Pod | Event | Decision)):
        if process := work.tx.get(Process, part.process):
            processes[process.id] = process
    for process in processes.values():
        process.revision += 1
        # A message that is next shows what its process is waiting for.
        if "cause" in changed.get(process, ()) and (turn := work.tx.get(Event, process.turn)):
            requests.append(work.request(turn.request))
    return News(
        processes=list(processes.values()),
        warm_pods=[r for r, columns in changed.items() if isinstance(r, Pod) and _is_or_was_warm(r, columns)],
        messages=[request.message for request in requests if request.message],
        ended=[(work.process(r.process), r) for r in set(requests) if "finished_at" in changed.get(r, ())],
        notices=work.notices,
        facts=work.facts,
        is_routine=routine.is_only_usage(changed) or routine.is_only_a_turn(changed, list(processes.values())),
    )


def _cues(news: News) -> Iterator[Cue]:
    for process in news.processes:
        yield Cue(Topic.SUBJECT, process.id)
        yield Cue(Topic.PROCESS, f"{process.namespace}/{process.name}", news.is_routine)
    for message in news.messages:
        yield Cue(Topic.MESSAGE, message, news.is_routine)
    for pod in news.warm_pods:
        yield Cue(Topic.SUBJECT, pod.id)
        yield Cue(Topic.POOL, f"{pod.namespace}/{pod.contract}", can_wait=pod.process is not None)
    for _, request in news.ended:
        yield Cue(Topic.SUBJECT, request.id)
    for fact in news.facts:
        if isinstance(fact, ModelCalled):
            yield Cue(Topic.SUBJECT, cues.SETTLED)
        elif isinstance(fact, ToolCallDue):
            yield Cue(Topic.CALL, f"{fact.server}/{fact.call}")


def _is_or_was_warm(pod: Pod, changed: set[str]) -> bool:
    return pod.process is None or ("process" in changed and "id" not in changed)

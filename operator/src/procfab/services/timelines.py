"""A family's timeline: its rows, and then those that change. The rows are kept while anyone follows them."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

from procfab.kernel.query import timelines
from procfab.kernel.query.timelines import Row, Top
from procfab.kernel.txn.notifications import Notification, Topic
from procfab.model.documents import text
from procfab.model.refusals import NotFound
from procfab.services.backend import Backend
from procfab.services.feeds import Feed, Feeds, changes, event

MAX_ROWS = 10_000
MAX_ROWS_OF_A_NAMESPACE = 50_000  # in all the timelines that a replica keeps
_PAGE = 250
_FEW_CHILDREN = 20  # so many are read again, for their parent to share a statement with others
_REREAD_AFTER = 300.0  # since retention forgets a child without a notification

T = TypeVar("T")


def follow(backend: Backend, namespace: str, top: Top, keep_alive: float) -> AsyncGenerator[bytes, None]:
    return backend.feeds.subscribe(top, partial(_Timeline, namespace=namespace, top=top), keep_alive)


@dataclass(slots=True)
class _Node:
    row: Row
    parent_name: str | None
    last_child: int = 0  # its position
    known_children: int = 0


class _Timeline(Feed):
    def __init__(self, feeds: Feeds, namespace: str, top: Top) -> None:
        super().__init__(feeds)
        self._namespace = namespace
        self._top = top
        self._nodes: dict[str, _Node] = {}  # each after its parent
        self._changed: set[str] = set()
        self._is_truncated = False
        self._read_at = asyncio.get_running_loop().time()
        feeds.watch(self, top.process)

    def hear(self, notification: Notification) -> None:
        if notification.topic is Topic.SUBJECT:
            self._changed.add(notification.name.partition("/")[0])
            self.is_due.set()

    async def load(self) -> None:
        found = await self.kernel.run(timelines.rows, self._top, {self._top.process: None})
        if not (found and found[0].json):
            raise NotFound("the process was deleted")
        self._nodes[self._top.process] = _Node(found[0], None)
        await self._add_descendants([self._top.process] if found[0].children else [])

    def opening(self) -> Iterable[bytes]:
        rows = [node.row.json for node in self._nodes.values() if node.row.json]
        return chain((changes("rows", some) for some in _pages(rows)), [self._ready()])

    def _ready(self) -> bytes:
        return event("ready", text({"now": self.kernel.clock(), "truncated": self._is_truncated}))

    async def update(self) -> None:
        now = asyncio.get_running_loop().time()
        if self.has_lost_track or now > self._read_at + _REREAD_AFTER:
            self._changed, self._read_at, self.has_lost_track = set(self._nodes), now, False
        changed, self._changed = [id for id in self._changed if id in self._nodes], set()
        was_truncated, parents = self._is_truncated, []
        for some in _pages(changed):
            parents += await self._read_again(some)
        await self._add_descendants(parents)
        if self._is_truncated and not was_truncated:
            self.publish(self._ready())

    async def _read_again(self, ids: Sequence[str]) -> list[str]:
        """Returns those that have had further children."""
        found = await self.kernel.run(timelines.rows, self._top, {id: self._nodes[id].parent_name for id in ids})
        kept = {row.id: row for row in found if row.json}
        parents = [id for id, row in kept.items() if row.children != self._nodes[id].row.children]
        items = [row.json for id, row in kept.items() if row.json and row.json != self._nodes[id].row.json]
        removed = [self._nodes.pop(id).row.name for id in ids if id not in kept]
        for id, row in kept.items():
            self._nodes[id].row = row
        if items or removed:
            self.publish(changes("rows", items, removed))
        if self._top.process not in self._nodes:
            raise NotFound("the process was deleted")
        return parents

    async def _add_descendants(self, parents: list[str]) -> None:
        """Level by level. Parents with few children share a statement."""
        while parents and not self._is_truncated:
            few = sorted(id for id in parents if self._is_small(id))
            groups = [*([id] for id in parents if not self._is_small(id)), *_pages(few)]
            parents = []
            for group in groups:
                parents += await self._add_children(group)

    def _is_small(self, id: str) -> bool:
        return id != self._top.process and self._nodes[id].known_children <= _FEW_CHILDREN

    async def _add_children(self, parents: Sequence[str]) -> list[str]:
        """`parents` are sorted. Returns the new rows that have children themselves."""
        further: list[str] = []
        groups = [parents]
        while groups and not self._is_truncated:
            group = groups.pop()
            names = {id: self._nodes[id].row.name for id in group}
            after = min(self._nodes[id].last_child for id in group)
            found = await self.kernel.run(timelines.children, self._top, names, after, _PAGE)
            further += [row.id for row in self._add(found) if row.children]
            if len(found) == _PAGE:
                last = str(found[-1].parent)
                groups += filter(None, [[id for id in group if id > last], [last]])
        return further

    def _add(self, children: list[Row]) -> list[Row]:
        """Returns those that were new."""
        new = []
        for row in children:
            if row.position > (parent := self._nodes[str(row.parent)]).last_child:
                parent.last_child, parent.known_children = row.position, parent.known_children + 1
                new += [row] if row.json else []
        if len(new) > (room := self._room()):
            new, self._is_truncated = new[:room], True
        for row in new:
            self._nodes[row.id] = _Node(row, self._nodes[str(row.parent)].row.name)
            self.feeds.watch(self, row.id)
            if not row.has_ended:  # it may have changed between being read and being watched
                self.hear(Notification(Topic.SUBJECT, row.id))
        if new and self.subscribers:
            self.publish(changes("rows", [row.json for row in new if row.json]))
        return new

    def _room(self) -> int:
        others = (feed for feed in self.feeds.all() if isinstance(feed, _Timeline))
        held = sum(len(feed._nodes) for feed in others if feed._namespace == self._namespace)
        return max(min(MAX_ROWS - len(self._nodes), MAX_ROWS_OF_A_NAMESPACE - held), 0)


def _pages(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _PAGE] for start in range(0, len(items), _PAGE))

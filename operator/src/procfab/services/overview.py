"""The runs of a namespace: a page of them, and their changes as they happen."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from functools import partial

from procfab.kernel.query import runs
from procfab.kernel.query.runs import Place, Selection
from procfab.kernel.txn.notifications import Notification, Topic, decisions_of
from procfab.model.documents import text
from procfab.services.backend import Backend
from procfab.services.feeds import Feed, Feeds, changes, event
from procfab.store.filters import in_chunks

MAX_SCANNED = 20_000  # roots, for one page
MAX_CHANGED = 200  # runs, for one event
_SCANNED_AT_ONCE = 1000
_MAX_HEARD = 10_000  # names, those of children included
_AFTER_A_RESYNC = 3.0  # in which every subscriber lists again
_NEWEST = Place(1e18, "")


async def page(
    backend: Backend, namespace: str, wanted: Selection, after: Place | None, limit: int
) -> tuple[list[str], Place | None]:
    """The ids of roots, newest first, and where the next page begins."""
    found: list[Place] = []
    reached: Place | None = after or _NEWEST
    count = limit + 1 if wanted == Selection() else _SCANNED_AT_ONCE
    for _ in range(MAX_SCANNED // _SCANNED_AT_ONCE):
        if reached and len(found) <= limit:
            more, reached = await backend.kernel.run(runs.scan, namespace, wanted, reached, count)
            found += more
    return [place.id for place in found[:limit]], found[limit - 1] if len(found) > limit else reached


def follow(backend: Backend, namespace: str, keep_alive: float) -> AsyncGenerator[bytes, None]:
    return backend.feeds.subscribe(namespace, partial(_Runs, namespace=namespace), keep_alive)


class _Runs(Feed):
    def __init__(self, feeds: Feeds, namespace: str) -> None:
        super().__init__(feeds)
        self._namespace = namespace
        self._names: set[str] = set()
        self._decisions_have_changed = False
        self._decisions = b""
        feeds.watch(self, namespace)

    def hear(self, notification: Notification) -> None:
        name = notification.name.partition("/")[2].partition("/")[0]
        if notification.topic is Topic.SUBJECT and notification.name == decisions_of(self._namespace, name):
            self._decisions_have_changed = True
        elif notification.topic is not Topic.PROCESS:
            return
        if len(self._names) < _MAX_HEARD:
            self._names.add(name)
        else:
            self.has_lost_track = True
        self.is_due.set()

    async def load(self) -> None:
        count = await self.kernel.run(runs.open_decisions, self._namespace)
        self._decisions = event("decisions", text({"open": count}))

    def opening(self) -> Iterable[bytes]:
        return [event("ready") + self._decisions]

    async def update(self) -> None:
        names, has_lost_track = sorted(self._names), self.has_lost_track
        self._names, self.has_lost_track = set(), False
        if has_lost_track or self._decisions_have_changed:
            self._decisions_have_changed = False
            await self.load()
            self.publish(self._decisions)
        roots: dict[str, str | None] = {}
        for some in in_chunks(names):
            if not has_lost_track and len(roots) <= MAX_CHANGED:
                roots |= await self.kernel.run(runs.roots_among, self._namespace, some)
        if has_lost_track or len(roots) > MAX_CHANGED:
            self.publish(event("resync"))
            await asyncio.sleep(_AFTER_A_RESYNC)
        elif roots:
            items = await self.kernel.run(runs.summaries, self._namespace, [id for id in roots.values() if id])
            self.publish(changes("runs", items, [name for name, id in roots.items() if id is None]))

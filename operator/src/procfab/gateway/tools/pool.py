"""Keeps sessions between calls. A server may hold state in one, so no two processes share it."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from procfab.gateway.tools.faults import SessionLost
from procfab.gateway.tools.sessions import Session
from procfab.kube.catalogue import Upstream
from procfab.model.catalogue import ToolServerSpec

_IDLE_FOR = 300.0
_MAX_IDLE = 256

Key = tuple[str, str, str]


class Pool:
    def __init__(self) -> None:
        self._current: dict[Key, Session] = {}
        self._users: Counter[Session] = Counter()
        self._idle: dict[Session, tuple[Key, asyncio.TimerHandle]] = {}  # the longest idle first
        self._living: set[Session] = set()

    @contextmanager
    def session(self, upstream: Upstream[ToolServerSpec], owner: str, max_age: float) -> Iterator[Session]:
        key = (upstream.name, upstream.spec.url, owner)
        session = self._current.get(key)
        if session is None or not session.is_usable or session.age > max_age:
            if session in self._idle:
                self._retire(key, session)
            session = self._current[key] = self._open(upstream)
        session.wire.upstream = upstream
        if session in self._idle:
            self._idle.pop(session)[1].cancel()
        self._users[session] += 1
        try:
            yield session
        except SessionLost:
            self._forget(key, session)
            raise
        finally:
            self._release(key, session)

    async def close(self) -> None:
        for session in self._living:
            session.close()
        await asyncio.gather(*(session.task for session in self._living), return_exceptions=True)

    def _open(self, upstream: Upstream[ToolServerSpec]) -> Session:
        session = Session(upstream)
        self._living.add(session)
        session.task.add_done_callback(lambda _: self._living.discard(session))
        return session

    def _release(self, key: Key, session: Session) -> None:
        self._users[session] -= 1
        if self._users[session]:
            return
        del self._users[session]
        if self._current.get(key) is not session or not session.is_open:
            self._retire(key, session)
            return
        self._idle[session] = (key, asyncio.get_running_loop().call_later(_IDLE_FOR, self._retire, key, session))
        if len(self._idle) > _MAX_IDLE:
            oldest = next(iter(self._idle))
            self._retire(self._idle[oldest][0], oldest)

    def _retire(self, key: Key, session: Session) -> None:
        if session in self._idle:
            self._idle.pop(session)[1].cancel()
        self._forget(key, session)
        session.close()

    def _forget(self, key: Key, session: Session) -> None:
        if self._current.get(key) is session:
            del self._current[key]

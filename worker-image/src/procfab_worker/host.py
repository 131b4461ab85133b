"""What surrounds a worker. This host owns nothing of its process; the one in `pod` owns all of it."""

import asyncio

from procfab_worker.logs import Tail
from procfab_worker.masking import Mask
from procfab_worker.protocol import Link, Message


class Host:
    def __init__(self, link: Link) -> None:
        self.mask = Mask()
        self.tail = Tail()
        self.introduction: Message = {}  # the body of `hello`
        self._link = link
        self._turn: object = None
        self._progress: str | None = None
        self._any_progress = asyncio.Event()
        self._sending = asyncio.Lock()

    def learn_secrets(self, variables: list[str], files: list[str]) -> None:
        self.mask.learn(variables, files)

    def greeted(self, hello: Message) -> None:
        """The kernel has answered, and the worker's code is about to load."""
        self._loop = asyncio.get_running_loop()

    def fenced(self, stay: float = 0) -> None:
        """Called before the handler is unwound: the last moment to keep it from noticing."""

    def log(self, text: str) -> None:
        self.tail.add(self.mask.text(text).encode())

    def set_turn(self, turn: object) -> None:
        """Name the turn under way, or None."""
        self._turn, self._progress = turn, None

    def progress(self, text: str) -> None:
        """May be called from any thread."""
        self._progress = text
        self._loop.call_soon_threadsafe(self._any_progress.set)

    async def flush_progress(self) -> None:
        """Return once the kernel has the latest progress."""
        async with self._sending:
            if (text := self._progress) is not None:
                await self._link.call("heartbeat", {"turn": self._turn, "progress": text})
                if self._progress is text:
                    self._progress = None

    async def relay_progress(self) -> None:
        """Runs for as long as a turn does."""
        while True:
            await self._any_progress.wait()
            self._any_progress.clear()
            await self.flush_progress()

"""A turn's streamed output. Pieces gather while one call is under way, and leave together in the next."""

import asyncio
import threading

from procfab_worker.masking import Mask
from procfab_worker.protocol import Link

SPACING_SECONDS = 0.05  # each call is a write to the store
MAX_CALL_CHARS = 256 * 1024  # each call is one transaction, which others wait for


class Output:
    def __init__(self, link: Link, turn: object, mask: Mask, max_chars: int) -> None:
        self._link = link
        self._turn = turn
        self._mask = mask
        self._room = max_chars  # the kernel keeps no more
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._pieces: list[tuple[object, str]] = []
        self._taken = 0  # how many of them have been made ready to send
        self._must_reset = False
        self._held = b""  # it may be the start of a secret
        self._ready = ""
        self._offset = 0
        self._any_new = asyncio.Event()
        self._sending = asyncio.Lock()

    def add(self, text: str, source: object = None) -> None:
        """May be called from any thread."""
        with self._lock:
            if not (text := text[: self._room]):
                return
            self._room -= len(text)
            self._pieces.append((source, text))
            is_first = len(self._pieces) == self._taken + 1
        if is_first:
            self._loop.call_soon_threadsafe(self._any_new.set)

    def take_back(self, source: object) -> None:
        with self._lock:
            if void := sum(len(text) for origin, text in self._pieces if origin is source):
                self._pieces = [piece for piece in self._pieces if piece[0] is not source]
                self._room, self._taken, self._must_reset = self._room + void, 0, True
                self._any_new.set()

    async def flush(self, *, final: bool = False) -> None:
        async with self._sending:
            reset = self._prepare(final)
            while self._ready or reset:
                text = self._ready[:MAX_CALL_CHARS]
                body = {"turn": self._turn, "offset": self._offset, "text": text}
                await self._link.call("emit", body | {"reset": True} if reset else body)
                self._ready, self._offset, reset = self._ready[len(text) :], self._offset + len(text), False

    async def relay(self) -> None:
        """Runs for as long as the turn does."""
        while True:
            await self._any_new.wait()
            self._any_new.clear()
            await self.flush()
            await asyncio.sleep(SPACING_SECONDS)

    def _prepare(self, final: bool) -> bool:
        """Mask what is new. Returns whether the kernel must first forget what it has."""
        with self._lock:
            new = "".join(text for _, text in self._pieces[self._taken :])
            reset, self._must_reset, self._taken = self._must_reset, False, len(self._pieces)
        if reset:
            self._held, self._ready, self._offset = b"", "", 0
        shown, self._held = self._mask.stream(self._held + new.encode(errors="replace"))
        if final:
            shown, self._held = shown + self._held, b""
        self._ready += shown.decode(errors="replace")
        return reset

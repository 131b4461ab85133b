"""Bounds a list's pages in bytes. The API server can bound them only in objects, and one object may be 1.5 MiB."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

MAX_BYTES = 3 * 2**20
_FIRST_LIMIT = 50
_GROWTH, _SHRINKAGE = 4, 8


class Pager:
    """Sizes each page by the one before. A page that turns out too large is dropped, and asked for in smaller parts."""

    def __init__(self, max_limit: int) -> None:
        self._max_limit = max_limit
        self._limit = min(_FIRST_LIMIT, max_limit)

    async def read(self, request: Callable[[int], AsyncGenerator[bytes, None]]) -> bytes:
        """`request` is given the number of objects to ask for."""
        while (page := await self._read_if_small(request)) is None:
            self._limit = max(self._limit // _SHRINKAGE, 1)
        fitting = self._limit * (MAX_BYTES // 2) // max(len(page), 1)
        self._limit = max(min(fitting, self._limit * _GROWTH, self._max_limit), 1)
        return page

    async def _read_if_small(self, request: Callable[[int], AsyncGenerator[bytes, None]]) -> bytes | None:
        page = bytearray()
        async with aclosing(request(self._limit)) as chunks:
            async for chunk in chunks:
                page += chunk
                if len(page) > MAX_BYTES and self._limit > 1:
                    return None
        return bytes(page)

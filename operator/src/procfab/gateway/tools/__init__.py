"""The MCP side of the gateway.

`wire`, `sessions`, `replies`, `arguments`, `content` and `endpoint` import the MCP SDK, which costs a second and 40 MB.
They are loaded on first use, so an operator with no ToolServer never pays for it.
"""

import asyncio
import importlib
import logging
from functools import cache


async def load_sdk() -> None:
    """In a thread, so that workers are answered meanwhile."""
    if not _load.cache_info().currsize:
        await asyncio.to_thread(_load)


@cache
def _load() -> None:
    # They log addresses and whole replies, which can hold a credential. Every failure also reaches us as an exception.
    for name in ("mcp", "client", "httpx2", "httpcore2"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    importlib.import_module("mcp")

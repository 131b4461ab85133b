"""Lets a plain function wait for the network without blocking the event loop, and without a thread.

The function runs in a greenlet. Where it waits, it hands the awaitable to the task that called it and stands still.
So it shares memory with the event loop as safely as a coroutine does.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from greenlet import getcurrent, greenlet

T = TypeVar("T")


async def call(function: Callable[..., T], *args: object) -> T:
    """Runs a function that may use `wait`."""
    runner = greenlet(function)
    runner.gr_context = getcurrent().gr_context
    step: Any = runner.switch(*args)
    while not runner.dead:
        try:
            result = await step
        except BaseException as error:  # a cancellation too, so that the function unwinds
            step = runner.throw(type(error), error, error.__traceback__)
        else:
            step = runner.switch(result)
    return cast(T, step)


def wait(awaitable: Awaitable[T]) -> T:
    caller = getcurrent().parent
    assert caller is not None, "wait() is only for a function that call() runs"
    return cast(T, caller.switch(awaitable))

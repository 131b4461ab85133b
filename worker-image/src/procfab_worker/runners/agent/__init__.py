"""The built-in agent: a handler like any other, which uses only what `procfab_worker` exports. See docs/agent.md.

Each open request has a thread of messages in `ctx.state`. An event adds to its thread, and then the model is called
until it answers or has only to wait. A thread is a valid transcript whenever a turn ends.
"""

from typing import Any

from procfab_worker import Alarm, Context, Exit, ProcfabError
from procfab_worker.runners.agent import loop, prompts, text
from procfab_worker.runners.agent.memory import Memory


async def on_input(ctx: Context, input: Any) -> Any:
    memory = Memory(ctx)
    _begin_attempt(ctx, memory, prompts.request(input, memory.files.shown(input)))
    return await _go_on(ctx, memory)


async def on_child_exit(ctx: Context, exit: Exit) -> Any:
    memory = Memory(ctx)
    outcome = memory.files.shown(exit.result) if exit.ok else f"Error: {exit.reason}: {exit.message}"
    memory.thread.hear(exit.name, outcome)
    return await _go_on(ctx, memory)


async def on_alarm(ctx: Context, alarm: Alarm) -> Any:
    memory = Memory(ctx)
    if alarm.is_result:
        try:
            memory.thread.hear(alarm.id, await memory.files.shown_result(alarm.result()))
        except ProcfabError as error:
            memory.thread.hear(alarm.id, text.of_error(error))
    else:
        is_own = memory.alarms.pop(alarm.id, None) is not None
        news = prompts.alarm(memory.files.shown(alarm.message), is_own=is_own)
        if not memory.thread.messages or memory.thread.opened_by == alarm.id:
            memory.thread.opened_by = alarm.id
            _begin_attempt(ctx, memory, news)
        else:
            memory.thread.interrupt(news)
    return await _go_on(ctx, memory)


def _begin_attempt(ctx: Context, memory: Memory, opening: str) -> None:
    """The event that opened a request comes again for each revision or retry."""
    if memory.thread.messages:
        memory.start_over()
    else:
        memory.thread.tell(opening)
    if ctx.feedback:
        memory.thread.tell(prompts.feedback(ctx.feedback))


async def _go_on(ctx: Context, memory: Memory) -> Any:
    answer = None if memory.thread.is_blocked else await loop.run(ctx, memory)
    if memory.is_waiting and not memory.thread.answered:
        ctx.progress(f"waiting for {', '.join(job.label for job in memory.thread.jobs.values()) or 'an alarm'}")
    memory.save()
    return answer

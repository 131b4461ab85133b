"""A resident whose state is the log of its turns. This code runs in worker pods.

A line is written in the turn that it describes, so the log holds a turn exactly as often as that was committed.
"""

import asyncio
from dataclasses import asdict


async def on_input(ctx, message):
    if message.get("read"):
        return ctx.state.get("log", [])
    id, answer = message["id"], {}
    await asyncio.sleep(message.get("work", 0))
    if "child" in message:
        child = await ctx.spawn("branch", message["child"])
        ctx.state.setdefault("awaited", {})[child.name] = [id, _note(ctx, "message", id)]
        return None
    if "ask" in message:
        answer["asked"] = await ctx.ask(message["ask"], {"id": f"{id}.{ctx.attempt}"})
    if "alarm" in message:
        ctx.set_alarm(message["alarm"], id)
    return answer | {"id": id, "position": _note(ctx, "message", id)}


async def on_child_exit(ctx, exit):
    id, position = ctx.state["awaited"][exit.name]
    _note(ctx, "exit", id)
    return {"id": id, "position": position, "exit": asdict(exit)}


async def on_alarm(ctx, alarm):
    _note(ctx, "alarm", alarm.message)


def _note(ctx, turn, id):
    log = ctx.state.setdefault("log", [])
    log.append([turn, id, ctx.attempt])
    return len(log) - 1

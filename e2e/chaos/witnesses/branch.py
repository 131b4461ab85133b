"""A node of a tree, which tells of every exit that it heard and adds up its leaves. This code runs in worker pods."""

import asyncio
import itertools
from dataclasses import asdict

from procfab_worker.protocol import http


async def on_input(ctx, plan):
    if "parts" not in plan:
        return await _leaf(ctx, plan)
    children = [await ctx.spawn("spender" if "spend" in part else "branch", part) for part in plan["parts"]]
    ctx.state = {"spawned": [child.name for child in children], "exits": []}
    if plan["awaits"]:
        ctx.state["exits"] = [asdict(exit) for exit in await ctx.gather(children)]
        return _total(ctx)
    return None


async def on_child_exit(ctx, exit):
    ctx.state["exits"].append(asdict(exit))
    return _total(ctx) if len(ctx.state["exits"]) == len(ctx.state["spawned"]) else None


async def _leaf(ctx, plan):
    if "spend" in plan:
        for call in itertools.count():  # until its budget stops it
            await ctx.chat(f"{plan['spend']} {call}", max_tokens=100, stream=call % 2 == 1)
    if "sleep" in plan:
        await ctx.sleep(plan["sleep"])
    await asyncio.sleep(plan.get("work", 0))
    return {"sum": plan["value"]} | ({"reused": True} if http.reuses else {})


def _total(ctx):
    return ctx.state | {"sum": sum(exit["result"]["sum"] for exit in ctx.state["exits"] if exit["result"])}

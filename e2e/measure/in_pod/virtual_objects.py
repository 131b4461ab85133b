"""A Restate virtual object that does what the benchmark's resident does: count in durable state, and answer."""

import restate

counter = restate.VirtualObject("Counter")


@counter.handler()
async def add(ctx: restate.ObjectContext, amount: int) -> int:
    count = (await ctx.get("count") or 0) + amount
    ctx.set("count", count)
    return count


app = restate.app([counter])

"""A child outlives its parent's pod."""

from e2e.harness import HOLD


def test_a_parent_that_loses_its_pod_reattaches_to_its_child(ns):
    ns.contract("slow", HOLD)
    script = """
        async def on_input(ctx, input):
            child = await ctx.spawn("slow", "only child")
            await hold(ctx)
            return [child.name, await child.result()]
    """
    parent = ns.contract("parent", script, delegates=("slow",)).run()
    child, old = parent.child(), parent.held()

    old.kill()
    parent.held(after=old).release()
    child.held().release()

    assert parent.result() == [child.name, "only child"]
    assert parent.children() == [child]

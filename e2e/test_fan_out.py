"""A waiting parent stands in nobody's way."""

from e2e.harness import eventually

FAN_OUT = """
    async def on_input(ctx, input):
        children = [await ctx.spawn("child", number) for number in range(input)]
        return [exit.result for exit in await ctx.gather(children)]
"""
NEVER_IDLE = {"idleTimeout": "1h"}


def test_under_a_quota_of_one_pod_a_parent_makes_way_for_its_child(ns):
    quota = ns.create("ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    eventually(lambda: ns.api.call("GET", quota)["status"].get("used"), "the quota to be counted")
    ns.contract("child")

    assert ns.contract("parent", FAN_OUT, delegates=("child",), worker=NEVER_IDLE).run(1).result() == [0]

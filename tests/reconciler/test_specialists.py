"""A Specialist answers the processes that may ask it."""

ASKER = """
    from procfab_worker import Denied

    async def on_input(ctx, input):
        try:
            return await ctx.ask("oracle", input)
        except Denied:
            return "denied"
"""


def test_a_specialist_answers_only_those_granted_and_knows_who_asks(ns):
    script = """
        async def on_input(ctx, input):
            ctx.state.setdefault("senders", []).append(ctx.sender)
            return ctx.state["senders"]
    """
    ns.contract("oracle", script).run(name="oracle", type="Specialist").reaches("Idle")

    assert ns.contract("stranger", ASKER).run().result() == "denied"
    friend = ns.contract("friend", ASKER, capabilities={"specialists": ["oracle"]}).run()

    assert friend.result() == [friend.name]


def test_two_specialists_that_ask_each_other_fail_with_deadlock(ns):
    script = """
        async def on_input(ctx, input):
            return await ctx.ask({"left": "right", "right": "left"}[ctx.name], input)
    """
    contract = ns.contract("circular", script, capabilities={"specialists": ["left", "right"]})
    left, right = (contract.run(name=name, type="Specialist") for name in ("left", "right"))
    right.reaches("Idle")

    assert left.send("who knows?").ended()["phase"] == "Failed"

    assert right.reaches("Idle")["lastRequest"]["reason"] == "Deadlock"
    left.reaches("Idle")

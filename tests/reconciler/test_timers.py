"""A long wait costs no pod, and the turn goes on where it stood."""


def test_a_sleep_outlasts_its_pod_and_ends_no_earlier_than_asked(ns):
    script = """
        import time

        async def on_input(ctx, input):
            began = await ctx.step("began", time.time)
            await ctx.sleep("6s")
            return time.time() - began
    """
    process = ns.contract("sleeper", script, worker={"idleTimeout": "0s"}).run()

    assert process.result() >= 6
    assert len(ns.pod_history.names()) == 2

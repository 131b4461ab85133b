"""End-request hooks run as children once an answer has passed its checks."""

from e2e.harness import HOLD


def test_a_slow_async_hook_delays_the_exit_but_not_the_answer(ns):
    ns.contract("notes", HOLD)
    process = ns.contract("echo", hooks={"endRequest": [{"contract": "notes", "async": True}]}).run(type="Scoped")

    assert process.ask("prompt") == "prompt"
    hook = process.child()
    pod = hook.held()
    assert not process.conditions.get("Complete")
    pod.release()

    assert process.result() == "prompt"
    assert hook.result() == {"input": "prompt", "result": "prompt"}
    assert process.children() == [hook]


def test_hooks_that_fail_or_exit_at_once_change_nothing(ns):
    ns.contract("quick")
    ns.contract("broken", "async def on_input(ctx, input): raise RuntimeError")
    hooks = [{"contract": "broken"}, {"contract": "broken", "async": True}, {"contract": "quick", "async": True}]
    process = ns.contract("echo", hooks={"endRequest": hooks}).run("unchanged")

    assert process.result() == "unchanged"
    assert sorted(hook.ended()["phase"] for hook in process.children(3)) == ["Failed", "Failed", "Succeeded"]

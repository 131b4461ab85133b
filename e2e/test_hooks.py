"""End-request hooks run as children once an answer has passed its checks."""


def test_a_sync_hook_sends_an_answer_back_and_fires_again(ns):
    editor = """
        async def on_input(ctx, input):
            return {"continue": f"sign the {input['input']}"} if input["result"] == "unsigned" else None
    """
    ns.contract("editor", editor)
    writer = """
        async def on_input(ctx, input):
            return ctx.feedback or "unsigned"
    """
    process = ns.contract("writer", writer, hooks={"endRequest": [{"contract": "editor"}]}).run("letter")

    assert "sign the letter" in process.result()
    assert len(process.children(2)) == 2

"""The kernel holds inputs and answers to the contract."""

OUTPUT = {"schema": {"type": "object", "required": ["total"]}}
CHECKS = [{"rule": "result.total == input.a + input.b", "message": "Add them up."}]


def test_an_input_that_breaks_the_schema_fails_without_a_pod(ns):
    contract = ns.contract("echo", context={"inputSchema": {"type": "object", "required": ["deployment"]}})

    assert "deployment" in contract.run({"other": 1}).reaches("Failed", "InvalidInput")["message"]
    assert ns.pod_history.names() == set()


def test_a_rejected_answer_goes_back_with_feedback(ns):
    script = """
        async def on_input(ctx, input):
            heard = ctx.state.setdefault("heard", [])
            heard.append(ctx.feedback)
            return [{}, {"total": 0}, {"total": input["a"] + input["b"], "heard": heard}][len(heard) - 1]
    """
    result = ns.contract("adder", script, output=OUTPUT, success={"checks": CHECKS}).run({"a": 1, "b": 2}).result()

    first, from_the_schema, from_the_check = result["heard"]
    assert first is None
    assert "total" in from_the_schema
    assert "Add them up." in from_the_check


def test_an_answer_still_wrong_after_its_revisions_violates_the_contract(ns):
    script = """
        async def on_input(ctx, input):
            return {"total": 0}
    """
    process = ns.contract("stubborn", script, success={"checks": CHECKS, "maxRevisions": 1}).run({"a": 1, "b": 2})

    status = process.reaches("Failed", "ContractViolated")

    assert "Add them up." in status["message"]
    assert status["usage"]["turns"] == 2

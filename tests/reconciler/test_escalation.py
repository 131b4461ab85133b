"""Reviewers, recovery, and the people who are asked when those do not help."""

from e2e.harness import eventually
from tests.support.simulation import Application, McpServer


def asked(app):
    (decision,) = eventually(lambda: app.get("decisions").json["items"], "a person to be asked")
    return decision


def holds_no_pod(process):
    process.reaches("Hibernating")
    eventually(lambda: not process.pods(), f"{process} to have no pod", patience=50)  # sooner than its idleTimeout


def test_a_reviewer_sends_an_answer_back_and_approves_the_revision(ns):
    strict = """
        async def on_input(ctx, case):
            return {"verdict": "revise" if case["result"] == "draft" else "approve", "feedback": "Cite it."}
    """
    ns.contract("strict", strict)
    script = "async def on_input(ctx, input): return f'after: {ctx.feedback}' if ctx.feedback else 'draft'"
    process = ns.contract("writer", script, success={"review": {"contract": "strict"}}).run("topic")

    assert "Cite it." in process.result()
    cases = [child.get()["spec"]["input"] for child in process.children(2)]
    assert {"task": "Do as the script says.", "rules": [], "input": "topic", "result": "draft"} in cases


def test_a_failure_stands_when_nobody_decides_in_time(ns):
    script = "async def on_input(ctx, input): raise ValueError('no luck')"
    process = ns.contract("unlucky", script, failure={"escalate": True, "decisionTimeout": "1s"}).run()

    message = process.reaches("Failed", "WorkerError")["message"]

    assert "no luck" in message and "denied by expiry" in message


def test_a_person_extends_a_spent_budget_and_the_work_goes_on_where_it_stood(ns):
    ns.contract("echo")
    script = "async def on_input(ctx, input): return [await (await ctx.spawn('echo', n)).result() for n in input]"
    spec = {"constraints": {"budget": {"children": 1}}, "failure": {"onBudget": "Escalate"}}
    process = ns.contract("spender", script, delegates=("echo",), **spec).run([1, 2])
    app = Application(ns, "approver")

    assert asked(app)["kind"] == "budget"
    holds_no_pod(process)
    app.post(f"processes/{process.name}/approve", {"answer": {"children": 5}})

    assert process.result() == [1, 2]
    assert (process.status["usage"]["children"], process.status["limits"]["children"]) == (2, 6)


def test_a_tool_is_called_only_once_a_person_has_approved_its_arguments(ns):
    kit = McpServer.start(ns)
    script = "async def on_input(ctx, input): return (await ctx.call_tool(*input)).text"
    tools = [{"server": kit.name, "allow": ["calls"], "approve": ["echo"]}]
    contract = ns.contract("caller", script, capabilities={"tools": tools})
    process, counter = contract.run([kit.name, "echo", {"text": "approved"}]), contract.resident()
    app, echoes = Application(ns, "approver"), [kit.name, "calls", {"tool": "echo"}]

    assert asked(app)["subject"]["arguments"] == {"text": "approved"}
    holds_no_pod(process)
    assert counter.ask(echoes) == "0"
    app.post(f"processes/{process.name}/approve")

    assert process.result() == "approved"
    assert counter.ask(echoes) == "1"

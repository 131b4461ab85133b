"""The worker is told what the contract says."""

from e2e.harness import eventually


def test_the_worker_is_told_its_task_rules_and_documents(ns):
    runbooks = ns.create("ConfigMap", "runbooks", data={"web.md": "Restart it."})
    documents = [
        {"name": "tone", "text": "Be brief."},
        {"name": "runbook", "configMapKeyRef": {"name": "runbooks", "key": "web.md"}},
    ]
    script = """
        async def on_input(ctx, input):
            return [ctx.name, ctx.namespace, ctx.task, list(ctx.rules), dict(ctx.documents)]
    """
    spec = {"task": "Report.", "context": {"documents": documents}, "constraints": {"rules": ["No guessing."]}}
    resident = ns.contract("told", script, **spec).resident()

    told = {"tone": "Be brief.", "runbook": "Restart it."}
    assert resident.ask() == [resident.name, ns.name, "Report.", ["No guessing."], told]

    ns.api.call("PATCH", runbooks, {"data": {"web.md": "Roll it back."}})
    eventually(lambda: resident.ask()[-1]["runbook"] == "Roll it back.", "a request to get the edited document")

"""A resident's files outlive its pods."""

from e2e.harness import eventually


def test_a_workspace_outlives_pods_and_goes_with_its_process(ns):
    script = """
        async def on_input(ctx, input):
            with open("/workspace/notes", "a") as notes:
                print(input, file=notes)
            return Path("/workspace/notes").read_text().split()
    """
    contract = ns.contract("scribe", script, worker={"workspace": {"size": "1Gi"}, "idleTimeout": "0s"})
    resident = contract.resident()
    assert resident.ask("one") == ["one"]
    resident.sleeps("Idle")

    assert resident.ask("two") == ["one", "two"]

    resident.delete()
    eventually(lambda: not ns.list("PersistentVolumeClaim"), "the claim to go")

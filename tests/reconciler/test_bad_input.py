"""A mistake that the API server cannot see shows in the status, with its place."""

import pytest


def test_a_contract_that_cannot_run_says_why_and_disturbs_no_other(ns):
    document = {"name": "d", "configMapKeyRef": {"name": "no-such-map", "key": "k"}}
    ns.create("ConfigMap", "large", data={"k": "x" * 1_000_000})
    large = [{"name": f"d{n}", "configMapKeyRef": {"name": "large", "key": "k"}} for n in range(9)]
    faults = [
        ({"context": {"documents": large}}, "InvalidContract", "more than 8,388,608 bytes"),
        ({"script": "async def on_input(ctx, input) oops"}, "InvalidContract", "script"),
        ({"output": {"schema": {"type": "thing"}}}, "InvalidContract", "output.schema"),
        ({"success": {"checks": [{"rule": "reslt > 0"}]}}, "InvalidContract", "reslt"),
        ({"delegates": ("no-such-delegate",)}, "MissingReference", "no-such-delegate"),
        ({"hooks": {"endRequest": [{"contract": "no-such-hook"}]}}, "MissingReference", "no-such-hook"),
        ({"context": {"documents": [document]}}, "MissingReference", "no-such-map"),
    ]
    contracts = [ns.contract(f"bad-{number}", **spec) for number, (spec, _, _) in enumerate(faults)]

    for contract, (_, reason, words) in zip(contracts, faults, strict=True):
        ready = contract.verdict(reason)
        assert ready["status"] == "False"
        assert words in ready["message"]
    assert ns.contract("good").run("fine").result() == "fine"


def test_a_contract_becomes_ready_when_what_it_lacks_appears(ns):
    document = {"name": "d", "configMapKeyRef": {"name": "late", "key": "k"}}
    contract = ns.contract("patient", delegates=("late",), context={"documents": [document]})
    process = contract.run("ran")
    process.reaches("Pending", "ContractNotReady")

    ns.contract("late")
    ns.create("ConfigMap", "late", data={"k": "text"})

    assert process.result() == "ran"


@pytest.mark.parametrize(
    ("schedule", "words"),
    [({"cron": "61 * * * *"}, "cron"), ({"cron": "0 7 * * *", "timeZone": "Europe/Atlantis"}, "Europe/Atlantis")],
    ids=["cron", "timeZone"],
)
def test_a_schedule_that_makes_no_sense_is_reported(ns, schedule, words):
    resident = ns.contract("echo").resident(schedule=schedule)

    assert words in resident.reaches(reason="InvalidSpec")["message"]
    assert not resident.conditions["Ready"]

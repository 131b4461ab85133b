"""An edit has only the contracts that it concerns checked again."""

import time

import pytest

from e2e.harness import Endpoint, eventually
from procfab.reconciler.contracts import Contracts

NOWHERE = {"api": "OpenAI", "baseURL": "http://127.0.0.1:1/v1", "model": "never-called"}


@pytest.mark.parametrize("bystanders", [3, 30])
def test_an_edit_is_followed_to_those_that_reach_it_and_no_further(ns, monkeypatch, bystanders):
    model = Endpoint.create(ns, "model", **NOWHERE).name
    for number in range(bystanders):
        ns.contract(f"bystander-{number}", capabilities={"models": [model]})
    ns.contract("added")
    edited = ns.contract("edited")
    ns.process("expert", "edited", type="Specialist")
    ns.contract("asker", capabilities={"specialists": ["expert"]})
    top = ns.contract("top", delegates=("asker",))
    time.sleep(5)
    checked, reconcile = set(), Contracts.reconcile
    monkeypatch.setattr(Contracts, "reconcile", lambda *given: checked.add(given[-1]) or reconcile(*given))

    edited.edit(capabilities={"delegates": [{"contract": "added"}]})
    time.sleep(5)

    assert checked == {"edited", "asker", "top"}
    assert top.status["reach"] == ["added", "asker", "edited"]


@pytest.mark.parametrize(
    "spec",
    [
        {"success": {"review": {"contract": "other"}}},
        {"failure": {"recovery": {"contract": "other"}}},
        {"hooks": {"decision": [{"contract": "other"}]}},
        {"hooks": {"endRequest": [{"contract": "other"}]}},
    ],
    ids=["review", "recovery", "decision", "endRequest"],
)
def test_every_way_of_naming_a_contract_is_followed_after_a_restart(ns, release, spec):
    contract = ns.contract("naming", **spec)
    contract.verdict("MissingReference")
    with release.stopped():
        pass
    time.sleep(5)

    ns.contract("other")

    eventually(lambda: contract.conditions["Ready"], "it to be checked again", patience=2)

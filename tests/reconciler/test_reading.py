"""What the CRDs let through, and the store could not give back."""

import functools

import pytest
from pydantic import ValidationError

from procfab.model.contract import ContractSpec
from procfab.reconciler.processes import _observed

DEEP = functools.reduce(lambda inner, _: {"a": inner}, range(220), {})


@pytest.mark.parametrize(
    "part", [{"output": {"schema": DEEP}}, {"context": {"inputSchema": DEEP}}, {"worker": {"affinity": DEEP}}]
)
def test_a_contract_that_is_nested_too_deep_is_refused(part):
    with pytest.raises(ValidationError, match="more than 64 levels"):
        ContractSpec.model_validate({"task": "t", "capabilities": {"models": ["m"]}} | part)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"schedule": {"cron": "@daily", "input": DEEP}}, "spec.schedule.input: it is nested more than 64 levels"),
        ({"budget": {"usd": "lots"}}, "spec.budget.usd"),
    ],
)
def test_a_part_of_a_process_that_cannot_be_read_is_named_and_left_out(part, words):
    metadata = {"namespace": "team", "name": "p", "uid": "u", "generation": 1}
    seen = _observed({"metadata": metadata, "spec": {"contract": "c", "terminate": True} | part, "status": {}}, "store")
    assert words in seen.fault.message
    assert seen.spec.model_fields_set == {"contract", "terminate"}

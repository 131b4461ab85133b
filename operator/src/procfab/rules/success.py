"""What an input and an answer must meet: schemas and CEL checks."""

from collections.abc import Iterator

from procfab.model.contract import ContractSpec
from procfab.model.process import ProcessType
from procfab.model.values import dump
from procfab.rules import verdicts
from procfab.rules.validations import Findings, Item


def of_input(name: str, spec: ContractSpec) -> Iterator[Item]:
    if (schema := spec.context.input_schema) is not None:
        complaint = f'the input does not meet the inputSchema of contract "{name}": '
        yield Item("input", "spec.context.inputSchema", dump(schema), complaint)


def of_answer(spec: ContractSpec, type: ProcessType) -> Iterator[Item]:
    if verdict := verdicts.SCHEMAS.get(type):
        yield Item("result", f"the schema of a {type}", dump(verdict), f"this is not the answer of a {type}: ")
    if (schema := spec.output.json_schema) is not None:
        yield Item("result", "spec.output.schema", dump(schema), "the answer does not meet the output schema: ")
    for n, check in enumerate(spec.success.checks):
        complaint = check.message or f"the check `{check.rule}` must hold"
        yield Item("check", f"spec.success.checks[{n}].rule", check.rule, complaint)


def feedback(findings: Findings) -> str | None:
    return "; ".join(findings.values()) or None

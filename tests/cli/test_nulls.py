import json

import pytest
from click.testing import CliRunner

from procfab.cli.main import procfab

CONTRACT = {"task": "Work.", "worker": {"handler": "job"}}
RESIDENT = {"contract": "job", "type": "Specialist"}


@pytest.mark.parametrize(
    ("kind", "spec", "places"),
    [
        ("AgentProcess", {"contract": "job", "input": {"owner": None, "b": {"c": None}}}, ["spec.input.owner"]),
        ("AgentMessage", {"process": "job", "input": [None, [{"a": None}]]}, ["spec.input[1][0].a"]),
        ("AgentProcess", RESIDENT | {"schedule": {"cron": "@daily", "input": {"a": None}}}, ["spec.schedule.input.a"]),
        (
            "TaskContract",
            CONTRACT | {"context": {"inputSchema": {"const": None}}, "output": {"schema": {"not": {"const": None}}}},
            ["spec.context.inputSchema.const", "spec.output.schema.not.const"],
        ),
        ("AgentProcess", {"contract": "job", "input": None, "model": None}, []),
        ("TaskContract", CONTRACT | {"output": {"schema": {"enum": [None], "type": "null"}}}, []),
    ],
)
def test_lint_warns_of_the_nulls_that_client_side_apply_drops(kind, spec, places):
    manifest = {"apiVersion": "procfab.dev/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec}

    done = CliRunner().invoke(procfab, ["lint", "-"], input=json.dumps(manifest), catch_exceptions=False)

    warnings = [line for line in done.stderr.splitlines() if ": warning: " in line]
    assert (done.exit_code, [line.split(": ")[3] for line in warnings]) == (0, places)
    assert all("--server-side" in line and "kubectl create" in line for line in warnings)

"""The short form of `make stress`. It asserts nothing about speed."""

import pytest

from e2e.stress.run import Stage


@pytest.mark.slow
@pytest.mark.disruptive
@pytest.mark.timeout(900)
def test_a_tenant_at_the_limits_neither_restarts_the_operator_nor_fails_a_neighbour(api):
    with Stage(api) as stage:
        for name in ("model-calls", "large-inputs"):
            run = stage.run(name, 0.3)
            assert (run.faults, run.failures) == ([], []), name
        assert stage.run("gather-text", 0.3, kill_after=0).faults == []

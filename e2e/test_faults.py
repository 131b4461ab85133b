"""The short form of `make chaos`."""

import time

import pytest

from e2e.chaos import report
from e2e.chaos.plan import SIZES
from e2e.chaos.run import run
from e2e.harness import ROOT


@pytest.mark.slow
@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_every_promise_holds_through_kills_a_full_volume_and_expired_watches(api):
    (plan,) = SIZES["short"]
    folder = ROOT / ".dev/chaos" / time.strftime("%Y%m%d-%H%M%S")
    try:
        record = run(plan, 1, folder / plan.arrangement)
    finally:
        api.hang_up()

    assert report.findings(record) == [], f"the run is recorded in {folder}"

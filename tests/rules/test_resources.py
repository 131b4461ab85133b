"""The runtime's containers beside a command fit whatever LimitRange the command fits."""

import random
from decimal import Decimal

import pytest

from procfab.model.quantities import amount
from procfab.model.worker import Resources
from procfab.rules.resources import of_worker, within

CHARTS = Resources(requests={"cpu": "10m", "memory": "32Mi"}, limits={"cpu": "1", "memory": "256Mi"})
COMMAND = Resources(requests={"cpu": "100m", "memory": "64Mi"}, limits={"cpu": "400m", "memory": "128Mi"})


@pytest.mark.parametrize(
    ("ranges", "name", "request_and_limit"),
    [
        ([], "cpu", ("10m", "1")),
        ([{"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}}], "memory", ("32Mi", "256Mi")),
        ([{"type": "Container", "min": {"cpu": "50m"}}], "cpu", ("50m", "1")),
        (
            [{"type": "Container", "min": {"cpu": "50m"}}, {"type": "Container", "min": {"cpu": "80m"}}],
            "cpu",
            ("80m", "1"),
        ),
        ([{"type": "Container", "min": {"memory": "1Gi"}}], "memory", ("1Gi", "1Gi")),
        ([{"type": "Container", "max": {"cpu": "500m"}}], "cpu", ("10m", "500m")),
        ([{"type": "Container", "maxLimitRequestRatio": {"cpu": "3"}}], "cpu", ("334m", "1")),
        ([{"type": "Pod", "max": {"memory": "256Mi"}}], "memory", ("32Mi", "128Mi")),
        ([{"type": "Pod", "max": {"memory": "130Mi"}}], "memory", ("32Mi", "256Mi")),  # refused, and not killed
    ],
)
def test_the_charts_figures_move_no_further_than_they_must(ranges, name, request_and_limit):
    fitted = within(ranges, CHARTS, beside=COMMAND)

    assert (amount(fitted.requests[name]), amount(fitted.limits[name])) == tuple(map(amount, request_and_limit))


def test_they_fit_every_range_for_containers_that_the_command_fits():
    dice = random.Random(1)
    for _ in range(500):
        request = dice.randint(1, 4000)
        limit = dice.randint(request, 8000)
        least, most, ratio = dice.randint(1, request), dice.randint(limit, 9000), -(-limit // request)
        bounds = {"min": f"{least}m", "max": f"{most}m", "maxLimitRequestRatio": str(ratio)}
        entry = {field: {"cpu": bound} for field, bound in bounds.items() if dice.random() < 0.7}

        fitted = within([{"type": "Container", **entry}], CHARTS, beside=COMMAND)

        asked, allowed = (amount(side["cpu"]) * 1000 for side in (fitted.requests, fitted.limits))
        assert (least if "min" in entry else 0) <= asked <= allowed <= (most if "max" in entry else Decimal("inf"))
        assert allowed <= asked * ratio or "maxLimitRequestRatio" not in entry


@pytest.mark.parametrize(
    ("own", "charts_request", "request_"),
    [
        ({}, {}, "16Mi"),
        ({}, {"ephemeral-storage": "100Mi"}, "100Mi"),
        ({"requests": {"ephemeral-storage": "200Mi"}}, {}, "200Mi"),
        ({"limits": {"ephemeral-storage": "20Gi"}}, {}, None),  # so Kubernetes reserves the limit
    ],
)
def test_a_worker_reserves_little_disk_unless_somebody_says_how_much(own, charts_request, request_):
    defaults = Resources(requests=charts_request, limits={"ephemeral-storage": "1Gi"})

    assert of_worker(Resources(**own), defaults).requests.get("ephemeral-storage") == request_

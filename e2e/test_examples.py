"""The examples do what they say."""

import re
from collections import Counter

import pytest

from e2e.harness import HOLD, Process
from e2e.harness.programs import run


def test_the_demo_finds_each_cause_and_remembers_its_report(ns):
    output = run("bash", "-c", f". .dev/env && examples/triage/demo {ns.name}")

    for line in [
        "orders: crashes in a loop",
        "log: fatal: DATABASE_URL is not set",
        "checkout: image localhost/shop/checkout:v2 cannot be pulled",
        "search: memory limit of 48Mi is too low",
        'cannot list resource "pods"',
        "worker pods: 0",
        "orders: was 'crashes in a loop', now 'healthy'",
    ]:
        assert line in output
    assert len(re.findall(r"─ diagnose-\S+ +Succeeded", output)) == 3


@pytest.mark.slow
def test_the_map_reduce_agrees_with_a_count_in_one_place(ns):
    ns.kubectl("apply", "-f", "examples/map-reduce")
    pod = ns.contract("reader", HOLD).run().held()
    text = ns.kubectl("exec", pod.name, "--", "sh", "-c", "cat /usr/share/common-licenses/*GPL-*")
    counts = Counter(re.findall("[a-z]+", text.lower()))

    result = Process(ns, "licences").result()

    assert result == {"files": 6, "words": counts.total(), "commonest": dict(counts.most_common(5)), "failed": {}}


@pytest.mark.slow
def test_the_specialist_gives_each_team_its_own_subnet(ns):
    ns.kubectl("apply", "-f", "examples/specialist")

    web, data = (Process(ns, f"onboard-{team}").result()["subnet"] for team in ("web", "data"))

    assert {web, data} == {"10.20.0.0/24", "10.20.1.0/24"}
    assert Process(ns, "subnets").ask({"team": "web"}) == web

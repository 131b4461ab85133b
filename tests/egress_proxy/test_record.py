"""The journal's lines about connections, on both databases."""

import json

import pytest

from procfab.kernel.worker.hosts import MAX_LINES
from tests.support.world import World


@pytest.fixture
def world(database):
    return World(database.open(), ceiling={"hosts": ["git.example.com"], "hostRanges": ["10.20.0.0/16"]})


def report(rig, destination, outcome="refused", detail="why"):
    body = {"destination": destination, "outcome": outcome, "detail": detail}
    return rig.worker.post("hosts/connections", json.dumps(body))


async def test_repeats_are_counted_and_a_request_has_only_so_many_lines(rig):
    most = MAX_LINES["refused"]
    for number in [0, 0, *range(most + 3)]:
        assert await report(rig, f"host-{number}:443") == (200, {})
    assert (await rig.connect())[0] == 200

    first, *_, others, connected = lines = await rig.journal()
    assert first == "Denied: the egress proxy refused host-0:443: why (3 times)"
    assert others.endswith("refused further hosts, which the proxy's log names (3 times)")
    assert connected.startswith("connected to git.example.com:443")
    assert len(lines) == most + 2
    assert len([event for event in rig.world.kubernetes_events if event.reason == "Denied"]) == most + 1


async def test_a_bad_record_is_refused_and_an_odd_one_stays_text(rig):
    for bad in (["a" * 261], ["a" * 10**5], ["a:1", "unheard-of"], [None], [""]):
        assert (await report(rig, *bad))[0] == 400
    assert (await report(rig, "a\0\x1b[2J:1", "failed", "\0"))[0] == 200
    assert await rig.journal() == ["could not reach a\ufffd\ufffd[2J:1: \ufffd"]

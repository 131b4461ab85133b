"""ApiTickets do not pile up."""

import time

from e2e.harness import eventually
from e2e.harness.release import NAMESPACE


def ticket(cluster, name):
    return cluster.api.create("ApiTicket", name, NAMESPACE, spec={"username": "ann"})


def test_expired_tickets_are_deleted_even_after_a_sweep_has_failed(cluster, api):
    cluster.server.refuse("list", "apitickets", 503, "the API server is restarting", once=True)
    fresh, expired = ticket(cluster, "fresh"), ticket(cluster, "expired")
    cluster.server.backdate("ApiTicket", NAMESPACE, "expired", "2001-01-01T00:00:00Z")

    eventually(lambda: not api.find(expired), "the sweep", patience=150)

    assert cluster.server.interceptors == []
    assert api.find(fresh)


def test_tickets_are_deleted_after_a_sweep_has_found_none(cluster, api):
    eventually(lambda: any(each.kind == "ApiTicket" for each in cluster.server.requests), "a sweep")
    path = ticket(cluster, "later")

    time.sleep(600)

    assert not api.find(path)

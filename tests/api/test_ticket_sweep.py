import pytest

from procfab.api import app
from procfab.kube.client import ApiError
from procfab.model import kinds
from tests.tools.rig import until


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(app, "_SWEEP_EVERY", 0.01)


async def test_expired_tickets_are_deleted_even_after_a_sweep_has_failed(kubernetes, http):
    kubernetes.refusal = ApiError(503, "the API server is restarting")
    for name, year in (("fresh", 2999), ("expired", 2001)):
        kubernetes.add(kinds.TICKET, name, creationTimestamp=f"{year}-01-01T00:00:00Z")

    await until(lambda: (kinds.TICKET, "expired") not in kubernetes.objects)

    assert list(kubernetes.objects) == [(kinds.TICKET, "fresh")]

"""Which failed calls to the API server excuse the silence of workers."""

from contextlib import suppress

import pytest

from procfab.kube.client import ApiError, Client
from procfab.kube.outages import Outages
from procfab.model import kinds
from tests.support.apiserver import ApiServer, transports
from tests.support.apiserver.server import ADMIN_TOKEN


class Rig:
    def __init__(self):
        self.server, self.now, self.excused = ApiServer(), 0, []
        self.client = Client(transports.InProcess(self.server, ADMIN_TOKEN))
        self.client._outages = Outages(lambda: self.excused.append(self.now), lambda: self.now)

    async def call_until(self, end):
        while self.now < end:
            self.now += 15
            with suppress(ApiError):
                await self.client.get(kinds.POD, "default", "p")
            with suppress(ApiError):
                await self.client.create(kinds.TOKEN_REVIEW, {"spec": {"token": "t"}})


@pytest.fixture
def rig():
    return Rig()


async def test_one_call_that_keeps_failing_excuses_only_at_first_and_an_outage_meanwhile_still_does(rig):
    rig.server.refuse("get", "pods", 504, "timed out")
    await rig.call_until(3600)
    assert rig.excused == [15, 30, 45]

    rig.server.is_away = True
    await rig.call_until(3690)
    assert rig.excused[-2:] == [3690, 3690]


async def test_reviews_of_tokens_that_keep_failing_excuse_throughout(rig):
    rig.server.refuse("create", "tokenreviews", 503, "unavailable")
    await rig.call_until(3600)
    assert rig.excused == list(range(15, 3601, 15))

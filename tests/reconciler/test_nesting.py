import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given
from hypothesis import strategies as st
from kopf._cogs.clients import api as kopf_api

from procfab.kube import nesting, watching
from procfab.model.values import is_too_deep

AWKWARD = st.text('[]{}"\\a', max_size=6)
DEEPEST = '{"before": 1, "deep": ' + '[{"k":' * 5000 + "0" + "}]" * 5000 + ', "after": "]"}'


def assert_cut(found):
    assert (found["before"], found["after"]) == (1, "]")
    assert is_too_deep(found["deep"])
    assert json.loads(json.dumps(found)) == found


def test_the_deepest_object_is_read_and_is_still_too_deep():
    assert_cut(nesting.loads(DEEPEST.encode()))


@given(st.integers(0, 300), AWKWARD, AWKWARD)
def test_only_what_is_deep_is_cut_whatever_its_strings_hold(depth, key, text):
    def nest(levels, value):
        for _ in range(levels):
            value = {key: value, "text": text * 50}
        return value

    assert nesting.loads(json.dumps(nest(depth, 0))) == (nest(depth, 0) if depth <= 128 else nest(127, {}))


@pytest.fixture
async def kopf_on_loopback(monkeypatch):
    async def serve(_):
        return web.json_response(text=DEEPEST)

    app = web.Application()
    app.router.add_get("/", serve)
    async with TestClient(TestServer(app)) as client:
        monkeypatch.setattr(kopf_api, "request", lambda **_: client.get("/"))
        for name in ("get", "json"):
            monkeypatch.setattr(kopf_api, name, getattr(kopf_api, name))  # to have it put back
        watching.bound_reading()
        yield {"url": "/", "settings": None, "logger": None}


async def test_kopf_lists_and_watches_the_deepest_object(kopf_on_loopback):
    assert_cut(await kopf_api.get(**kopf_on_loopback))
    assert_cut(*[event async for event in kopf_api.stream(**kopf_on_loopback)])

"""Client credentials, from the catalogue to a tool server."""

import asyncio

import pytest
from aiohttp import web

from procfab.kube import oauth
from procfab.kube.catalogue import Unusable
from procfab.model import kinds
from procfab.model.values import dump
from tests.tools.rig import CLIENT_SECRET, job, outcome, text_of, until

MODEL = {"api": "Anthropic", "baseURL": "http://127.0.0.1/", "model": "m"}


@pytest.fixture
def model(admin, issuer):
    """Lists a ModelEndpoint with a token server of its own, and returns that server."""

    async def start(**options):
        server = await issuer(**options)
        admin.list("m", kinds.MODEL_ENDPOINT, **MODEL, credential=server.credential)
        return server

    return start


async def bearer(admin, **options):
    return (await admin.catalogue.model("m", "team", **options)).headers["Authorization"]


def answering(status, body="", **headers):
    async def handler(_):
        return web.Response(status=status, text=body, headers=headers)

    return handler


@pytest.mark.parametrize(("method", "requests"), [("basic", ["basic"] * 2), ("post", ["basic", "post", "post"])])
async def test_the_way_of_authenticating_is_found_and_remembered(admin, model, method, requests):
    server = await model(methods=[method], scopes=["api://models/.default", "read"])
    assert [await bearer(admin), await bearer(admin, fresh=True)] == ["Bearer access-1", "Bearer access-2"]
    assert server.requests == requests


@pytest.mark.parametrize("parameter", ["audience", "resource"])
async def test_an_audience_in_the_urls_query_goes_in_the_form(admin, model, parameter):
    await model(audience="https://api.example.com/", query=f"?{parameter}=https://api.example.com/&tenant=7")
    assert await bearer(admin) == "Bearer access-1"


async def test_the_token_goes_in_the_header_that_the_credential_names(admin, model):
    server = await model()
    assert (await admin.catalogue.model("m", "team")).headers == {"Authorization": "Bearer access-1"}
    admin.list("m", kinds.MODEL_ENDPOINT, credential=server.credential | {"header": "X-Token"})
    assert (await admin.catalogue.model("m", "team")).headers == {"X-Token": "access-1"}


@pytest.mark.parametrize("fresh", [False, True])
async def test_callers_at_once_share_one_fetch_even_if_one_gives_up(admin, model, fresh):
    server = await model()
    if fresh:
        await bearer(admin)
    first, *others = (asyncio.create_task(bearer(admin, fresh=fresh)) for _ in range(20))
    await asyncio.sleep(0)
    first.cancel()
    assert (set(await asyncio.gather(*others)), server.issued) == ({f"Bearer access-{1 + fresh}"}, 1 + fresh)


@pytest.mark.parametrize(("given", "lifetime"), [(1000, 1000), ("1000", 1000), (None, 300), (0, 300), (1e99, 86400)])
async def test_a_token_is_renewed_before_it_expires_and_nobody_waits(admin, model, given, lifetime):
    server = await model(expires_in=given)
    for share in (0, 0.7):
        admin.skipped = share * lifetime
        assert (await bearer(admin), server.issued) == ("Bearer access-1", 1)
    admin.skipped = 0.8 * lifetime
    assert await bearer(admin) == "Bearer access-1"
    await until(lambda: server.issued == 2)
    admin.skipped = lifetime
    assert (await bearer(admin), server.issued) == ("Bearer access-2", 2)


async def test_a_token_outlasts_an_outage_of_its_server_until_it_expires(admin, model):
    server = await model(expires_in=1000)
    await bearer(admin)
    server.intercept, admin.skipped = answering(503, "back soon"), 900
    assert await bearer(admin) == "Bearer access-1"
    admin.skipped = 1000
    with pytest.raises(Unusable, match="answered HTTP 503: back soon"):
        await bearer(admin)
    server.intercept, admin.skipped = None, 1010
    assert await bearer(admin) == "Bearer access-2"


async def test_a_server_that_refuses_every_token_costs_only_a_few(admin, model):
    server = await model()
    for _ in range(30):
        await bearer(admin, fresh=True)
    assert server.issued == 11
    admin.skipped = 61
    assert await bearer(admin, fresh=True) == "Bearer access-12"


async def test_a_refusal_is_masked_and_not_repeated_for_each_call_and_a_new_secret_ends_it(admin, model, monkeypatch):
    monkeypatch.setattr(oauth, "_FIRST_PAUSE", 600)
    server = await model()
    server.secret = "another"
    for _ in range(3):
        with pytest.raises(Unusable) as refusal:
            await bearer(admin, fresh=True)
    assert str(refusal.value) == (
        'the token server of ModelEndpoint "m" answered HTTP 401: invalid_client: no client has Basic *** '
        "(to client_secret_basic), and answered HTTP 400: invalid_client: no client has *** (to client_secret_post); "
        "an administrator can check spec.credential"
    )
    assert server.requests == ["basic", "post"]
    admin.secrets["client"], admin.skipped = "another", 3
    assert await bearer(admin) == "Bearer access-1"


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (answering(307, Location="/elsewhere"), "a redirect, which is not followed"),
        (answering(200, '{"error": "bad_code"}'), "HTTP 200: bad_code;"),
        (answering(404, "<h1>No\n\x1b such realm</h1>"), "HTTP 404: <h1>No \ufffd such realm</h1>;"),
        (answering(200, '{"accessToken": "not-for-logs"}'), "with no usable access_token;"),
        (answering(200, '{"access_token": "a\\r\\nX-Other: b"}'), "with no usable access_token;"),
        (answering(200, '{"access_token": "a", "token_type": "DPoP"}'), 'type "DPoP"'),
        (answering(200, "[" * 60_000), "with no usable access_token;"),
        (answering(200, "x" * 70_000), "more than 65,536 bytes"),
    ],
)
async def test_any_other_answer_is_an_error_that_says_what_came(admin, model, handler, words):
    (await model()).intercept = handler
    with pytest.raises(Unusable, match=words):
        await bearer(admin)


async def test_a_token_server_that_never_answers_is_given_up(admin, model, monkeypatch):
    monkeypatch.setattr(oauth, "_FETCH_WITHIN", 0.05)
    (await model()).intercept = lambda _: asyncio.Event().wait()
    with pytest.raises(Unusable, match="did not answer in time"):
        await bearer(admin)


async def test_a_tool_call_gets_a_new_token_when_the_old_is_refused_and_shows_neither(host, servers, issuer):
    server = await issuer()
    hosted = await host(spec={"credential": server.credential}, key="access-1")
    assert (await outcome(servers, job("headers")))["structuredContent"]["authorization"] == "Bearer ***"
    hosted.app.key = "access-2"
    result = await outcome(servers, job("echo", text=f"access-1 access-2 {CLIENT_SECRET}"))
    assert (text_of(result), hosted.app.calls) == ("*** *** ***", ["headers", "echo"])
    hosted.app.key, server.secret = "access-3", "another"
    for _ in range(2):  # refused by the tool server, and then with no token to send
        failure = await outcome(servers, job("echo"))
        assert (failure.type, "invalid_client: no client has ***" in failure.message) == ("ToolError", True)
    assert CLIENT_SECRET not in dump(failure.message)

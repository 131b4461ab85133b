"""HTTP_PROXY, HTTPS_PROXY and NO_PROXY, for tool servers, token servers and traces."""

import asyncio
import os
import ssl
from urllib.parse import urlsplit

import pytest
import trustme
from aiohttp.test_utils import TestServer

from procfab.model.settings import Tracing
from procfab.server.proxies import normalize
from procfab.server.tracing import Tracer
from tests.support import otlp
from tests.support.http_proxy import Proxy
from tests.tools.rig import job, outcome, text_of


@pytest.fixture
async def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with Proxy() as proxy:
        yield proxy


@pytest.fixture
def tls(tmp_path):
    """Options for `host` and for `issuer`, and the authority's certificate."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    context.load_cert_chain(tmp_path / "server.pem")
    return {"ssl_certfile": tmp_path / "server.pem"}, context, authority.cert_pem.bytes().decode()


@pytest.mark.parametrize(
    ("variable", "is_tls", "exempt", "method"),
    [
        ("HTTP_PROXY", False, "example.com", "POST"),
        ("https_proxy", True, "", "CONNECT"),
        ("HTTPS_PROXY", False, "", None),
        ("HTTPS_PROXY", True, ".svc, 127.0.0.1", None),
    ],
)
async def test_tools_and_tokens_go_where_the_environment_says(
    proxy, host, issuer, servers, tls, monkeypatch, variable, is_tls, exempt, method
):
    monkeypatch.setenv(variable, proxy.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    files, context, authority = tls
    tokens = await issuer(ssl=context if is_tls else None)
    spec = {"credential": tokens.credential, "caBundle": authority}
    hosted = await host(spec=spec, key="access-1", tls=files if is_tls else None)
    assert text_of(await outcome(servers, job("echo", text="hello"))) == "hello"
    ports = [urlsplit(url).port for url in (hosted.url, tokens.credential["oauth"]["tokenURL"])]
    assert proxy.asked == {(method, port) for port in ports if method}


async def test_a_proxy_may_be_written_without_its_scheme(proxy, host, issuer, servers, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
    normalize()
    await host(spec={"credential": (await issuer()).credential}, key="access-1")
    assert (text_of(await outcome(servers, job("echo", text="hello"))), len(proxy.asked)) == ("hello", 2)


async def test_a_password_that_is_not_escaped_reaches_the_proxy_and_no_message(proxy, host, servers, monkeypatch):
    await host()
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("p%40ss", "mistaken/#?@[1"))
    normalize()
    failure = await outcome(servers, job("echo"))
    assert ("407" in failure.message, "mistaken" in failure.message) == (True, False)


@pytest.mark.parametrize("is_tls", [False, True])
async def test_a_call_that_the_proxy_refuses_is_known_not_to_have_acted(proxy, host, servers, tls, monkeypatch, is_tls):
    await host(spec={"caBundle": tls[2]}, tls=tls[0] if is_tls else None)
    await outcome(servers, job("echo"))
    monkeypatch.setenv("HTTPS_PROXY" if is_tls else "HTTP_PROXY", proxy.url.replace("p%40ss", "mistaken"))
    failure = await outcome(servers, job("echo"))
    assert (failure.type, "407" in failure.message, "mistaken" in failure.message) == ("ToolError", True, False)


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
async def test_traces_go_where_the_environment_says(proxy, admin, monkeypatch, exempt):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    spans = []
    async with TestServer(otlp.application(spans)) as receiver:
        tracer = Tracer(Tracing(endpoint=str(receiver.make_url("/")), sample_ratio=1), admin.catalogue)
        tracer._ids.trace = tracer._ids.span = 1
        tracer.provider.get_tracer("test").start_span("one").end()
        await asyncio.to_thread(tracer.provider.shutdown)
        assert (len(spans), proxy.asked) == (1, set() if exempt else {("POST", receiver.port)})

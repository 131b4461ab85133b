"""`procfab ui`, before a server on loopback that stands for the API server and the operator behind it."""

import asyncio
import io
import json
import os
import signal
import socket
import ssl
import sys
from contextlib import asynccontextmanager, closing, suppress

import aiohttp
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner
from yarl import URL

from procfab.cli import loopback
from procfab.cli.main import procfab
from procfab.cli.session import Session
from procfab.model import ticket
from procfab.model.values import MAX_VALUE_BYTES
from tests.support.certificates import issue

PROXY = "/api/v1/namespaces/procfab-system/services/http:procfab:api/proxy"
WRITE = {"Procfab-Console": "1"}


def refusal(status, reason, message="no"):
    return web.json_response({"reason": reason, "message": message}, status=status, headers={"Procfab-Reason": reason})


class Upstream:
    def __init__(self):
        self.token, self.tickets, self.calls = "first", [], []
        self.reply = None  # what to answer in the operator's place
        self.streams, self.hung_up = [], asyncio.Queue()

    async def handle(self, http):
        if http.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response({"message": "Unauthorized"}, status=401)
        if http.path.endswith("/apitickets"):
            self.tickets.append((await http.json())["metadata"]["name"])
        if not http.raw_path.startswith(PROXY):
            return web.json_response({"spec": {"ports": [{"name": "api"}]}, "status": {"userInfo": {"username": "u"}}})
        self.calls.append((http.raw_path.removeprefix(PROXY), http.headers, await http.read()))
        if self.reply:
            return self.reply()
        if http.path == f"{PROXY}/ui/":
            headers = [("Cache-Control", "no-cache, private"), ("Cache-Control", "no-cache")]
            return web.Response(text="page", headers=[*headers, ("Content-Security-Policy", "script-src 'self'")])
        if ticket.name_of(http.headers[ticket.HEADER]) not in self.tickets:
            return refusal(401, "Unauthorized")
        if http.path.endswith(("/events", "/logs")):
            return await self._stream(http)
        return web.json_response({}, headers={"Location": f"{PROXY}/v1/", "Set-Cookie": "procfab-ui=other"})

    async def _stream(self, http):
        kind = "text/event-stream" if http.path.endswith("/events") else "text/plain"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(http)
        await response.write(b"event: ready\n")
        self.streams.append(http.transport)
        try:
            await asyncio.Event().wait()
        finally:
            self.hung_up.put_nowait(None)


@pytest.fixture
async def upstream(tmp_path):
    issue(tmp_path, "DNS:kubernetes")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    upstream, app = Upstream(), web.Application(client_max_size=2 * MAX_VALUE_BYTES)
    app.router.add_route("*", "/{path:.*}", upstream.handle)
    upstream.server = TestServer(app, host="127.0.0.1")
    await upstream.server.start_server(ssl=context)
    address = f"https://127.0.0.1:{upstream.server.port}"
    cluster = {"server": address, "certificate-authority": "ca.crt", "tls-server-name": "kubernetes"}
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "web"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"tokenFile": "token"}}],
    }
    (tmp_path / "token").write_text(upstream.token)
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    upstream.kubeconfig = str(tmp_path / "config")
    yield upstream
    await upstream.server.close()


@asynccontextmanager
async def serving(upstream):
    session, printed = Session(kubeconfig=upstream.kubeconfig, as_user="zoë"), asyncio.Queue()
    operator = await asyncio.to_thread(lambda: session.api)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(loopback.serve(listener, session.kubernetes, operator, printed.put_nowait))
        try:
            yield URL(await printed.get())
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.fixture
async def url(upstream):
    async with serving(upstream) as url:
        yield url


def new_browser():
    return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True), connector=aiohttp.TCPConnector(limit=0))


@asynccontextmanager
async def entered(url):
    """Gives a function that calls a path beside the console's, exactly as it is written."""
    async with new_browser() as browser:
        page = await browser.get(url)

        def call(path, method="GET", **options):
            return browser.request(method, URL(f"{page.url.parent.parent}/{path}", encoded=True), **options)

        call.page, call.browser = page, browser
        yield call


@pytest.fixture
async def call(url, upstream):
    async with entered(url) as call:
        upstream.calls.clear()
        yield call


async def test_the_url_leads_to_the_runs_of_the_namespace_under_the_operators_policy(call):
    assert call.page.history[0].headers["Location"].endswith("/ui/#/web/runs")
    assert await call.page.text() == "page"
    assert call.page.headers.getall("Content-Security-Policy") == ["script-src 'self'"]
    assert call.page.headers.getall("Cache-Control") == ["no-cache"]
    assert await (await call("auth/options")).json() == {"oidc": False}


async def test_a_used_wrong_or_missing_token_gets_a_plain_page(call, url):
    async with new_browser() as other:
        for address in (url, url.with_query(token="é"), url.with_query(None), call.page.url):
            answer = await other.get(address, headers={"Accept": "text/html"})

            assert (answer.status, answer.content_type) == (401, "text/plain")
            assert "Run `procfab ui` again" in await answer.text()


async def test_a_wrong_token_does_not_use_up_the_right_one(url):
    async with new_browser() as browser:
        assert [(await browser.get(each)).status for each in (url.with_query(token="x"), url)] == [401, 200]


async def test_it_takes_both_the_path_and_the_cookie_and_another_port_is_sent_neither(call, url, upstream):
    (cookie,) = call.page.history[0].cookies.values()
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Strict")
    assert not call.browser.cookie_jar.filter_cookies(url.with_port(1).with_path("/v1/user"))

    async with new_browser() as other:
        path_alone = await other.get(call.page.url.parent.parent / "v1/user")
        cookie_alone = await other.get(url.with_path("/v1/user"), cookies={cookie.key: cookie.value})

    assert (path_alone.status, cookie_alone.status, upstream.calls) == (401, 401, [])


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("GET", {"Host": "site.example.com"}),
        ("GET", {"Host": "localhost.example.com"}),
        ("GET", {"Sec-Fetch-Site": "cross-site"}),
        ("GET", {"Sec-Fetch-Site": "same-site"}),
        ("POST", WRITE | {"Origin": "http://127.0.0.1:1"}),
        ("POST", WRITE | {"Origin": "null"}),
        ("POST", {}),
        ("OPTIONS", {}),
    ],
)
async def test_what_another_site_could_send_is_refused(call, upstream, method, headers):
    answer = await call("v1/user", method, headers=headers)

    assert (answer.status, (await answer.json())["reason"], upstream.calls) == (403, "Forbidden", [])


async def test_no_path_leaves_the_console_and_the_api(call, upstream):
    for path in (
        *("openapi.json", "auth/login", "v1", "v1x/", "v1/../mcp", "ui/%2e%2e/%2e%2e/secrets", "v1/..%2f..%2fsecrets"),
        *("v1/%252e%252e/", "v1//user", "v1/a%5c..%5cb", "v1/a%3fb", "v1/a%0d%0aHost:%20b", "v1/a%0a", "v1/%ff"),
    ):
        assert (await call(path)).status == 404, path
    assert upstream.calls == []


async def test_a_write_arrives_as_the_user_with_none_of_the_browsers_credentials(call, url, upstream):
    own = WRITE | {"Origin": str(url.origin()), "Sec-Fetch-Site": "same-origin", "Idempotency-Key": "k"}
    false = {"Impersonate-Group": "system:masters", "Authorization": "Bearer other", ticket.HEADER: "other"}

    answer = await call("v1/namespaces/web/runs?search=a%26b%20c", "POST", data=b"[1]", headers=own | false)

    ((path, headers, body),) = upstream.calls
    assert (answer.status, path, body) == (200, "/v1/namespaces/web/runs?search=a%26b%20c", b"[1]")
    assert (headers["Impersonate-User"], headers["Idempotency-Key"]) == ("zoë", "k")
    assert not any(name in headers for name in ("Impersonate-Group", "Cookie", "Origin"))
    assert not any(name in answer.headers for name in ("Location", "Set-Cookie"))


async def test_a_body_may_be_as_large_as_the_api_takes(call):
    for size, status in ((MAX_VALUE_BYTES, 200), (MAX_VALUE_BYTES + 1, 413)):
        assert (await call("v1/runs", "POST", data=io.BytesIO(bytes(size)), headers=WRITE)).status == status


async def test_a_ticket_and_a_credential_that_ran_out_are_renewed_once_for_all_calls(call, upstream, tmp_path):
    upstream.tickets.clear()
    upstream.token = "second"
    (tmp_path / "token").write_text("second")

    answers = await asyncio.gather(*(call("v1/user", "POST", headers=WRITE) for _ in range(10)))

    assert ({answer.status for answer in answers}, len(upstream.tickets)) == ({200}, 1)


async def test_an_old_ticket_is_replaced_before_it_is_refused(call, upstream, monkeypatch):
    monkeypatch.setattr("procfab.cli.relay._TICKET_USED_FOR", 0)

    await call("v1/user")

    assert (len(upstream.tickets), len(upstream.calls)) == (2, 1)


async def test_many_streams_flow_at_once_and_each_ends_when_the_browser_hangs_up(call, upstream):
    streams = await asyncio.gather(*(call("v1/events") for _ in range(110)))

    assert {await stream.content.readline() for stream in streams} == {b"event: ready\n"}
    assert (await call("v1/user")).status == 200
    for stream in streams:
        stream.close()
        await upstream.hung_up.get()


async def test_when_an_answer_breaks_off_only_a_stream_of_events_ends_as_if_whole(call, upstream):
    events, logs = await call("v1/events"), await call("v1/logs")
    assert await events.content.readline() == await logs.content.readline()

    for transport in upstream.streams:
        transport.abort()

    assert await events.read() == b""
    with pytest.raises(aiohttp.ClientPayloadError):
        await logs.read()


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (lambda: refusal(409, "Conflict", "it is decided"), 409, "it is decided"),
        (lambda: refusal(401, "Unauthorized", "no ticket will do"), 401, "no ticket will do"),
        (lambda: web.json_response({"message": "no endpoints"}, status=503), 503, "does not answer (no endpoints)"),
        (lambda: web.json_response({"message": "cannot proxy"}, status=403), 403, "cannot proxy"),
        (lambda: web.Response(status=302, headers={"Location": "/api"}), 503, "does not answer"),
        (lambda: web.Response(status=401), 503, "log in again"),
    ],
)
async def test_every_refusal_has_the_shape_of_the_apis(call, upstream, reply, status, words):
    upstream.reply = reply

    answer = await call("v1/user")

    body = await answer.json()
    assert (answer.status, set(body)) == (status, {"reason", "message"})
    assert words in body["message"]


async def test_a_cluster_that_cannot_be_reached_is_unavailable(call, upstream):
    await upstream.server.close()

    answer = await call("v1/user")

    assert (answer.status, (await answer.json())["reason"]) == (503, "Unavailable")
    assert "cannot reach the cluster" in (await answer.json())["message"]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda: refusal(404, "NotFound"), "too old to have a console"),
        (lambda: refusal(404, "NoConsole", "built without"), "built without"),
        (lambda: web.Response(status=503), "the operator does not answer"),
    ],
)
async def test_it_does_not_start_without_a_console(upstream, reply, words):
    upstream.reply = reply

    done = await asyncio.to_thread(CliRunner().invoke, procfab, ["ui", "--kubeconfig", upstream.kubeconfig])

    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = CliRunner().invoke(procfab, ["ui", "--port", str(taken.getsockname()[1])])

    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert "already in use; give another --port" in done.stderr


async def test_it_opens_the_url_that_it_prints_and_ctrl_c_ends_it_quietly(upstream, tmp_path):
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/opened\n')
    opener.chmod(0o755)
    os.mkfifo(tmp_path / "opened")
    # A shell starts a background job with Ctrl-C ignored.
    program = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); import procfab.cli.main as m; m.main()"
    running = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", program, "ui", "-n", "data", "-o", "json", "--kubeconfig", upstream.kubeconfig),
        env=os.environ | {"BROWSER": str(opener)},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        url = json.loads(await running.stdout.readline())["url"]
        assert await asyncio.to_thread((tmp_path / "opened").read_text) == f"{url}\n"
        async with entered(url) as call, call("v1/events"):
            assert call.page.history[0].headers["Location"].endswith("#/data/runs")
            running.send_signal(signal.SIGINT)
            out, err = await running.communicate()
    finally:
        if running.returncode is None:
            running.kill()

    assert (running.returncode, out, err.count(b"\n")) == (0, b"", 1)


async def test_calls_go_through_the_proxy_that_the_kubeconfig_names(upstream, tmp_path):
    heads = []

    async def pipe(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        back, onward = await asyncio.open_connection("127.0.0.1", upstream.server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, onward), pipe(back, writer))

    with closing(await asyncio.start_server(tunnel, "127.0.0.1")) as proxy:
        config = yaml.safe_load((tmp_path / "config").read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = f"http://u:p@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        async with serving(upstream) as url:
            heads.clear()
            async with entered(url) as call:
                assert (await call("v1/user")).status == 200

    assert b"Proxy-Authorization: Basic dTpw" in heads[0]

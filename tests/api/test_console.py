"""The console's files."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from procfab.api import console
from procfab.api.problems import reported

PAGE, SCRIPT = '<script src="assets/main-1A.js"></script>', "console.log('é');" * 100


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "private").write_text("not the console's")
    monkeypatch.setattr(console, "FOLDER", tmp_path / "dist")
    return tmp_path / "dist"


@pytest.fixture
def built(folder):
    (folder / "assets").mkdir(parents=True)
    for name, text in {"index.html": PAGE, "icon.svg": "<svg/>", "assets/main-1A.js": SCRIPT}.items():
        (folder / name).write_text(text)


@pytest.fixture
async def client(folder):
    app = web.Application(middlewares=[reported])
    console.mount(app, "")
    console.mount(app, "/tools/agents")
    async with TestClient(TestServer(app, host="127.0.0.1")) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "end"),
    [("/", "/ui/"), ("/ui", "/ui/"), *((f"/tools/agents{each}", "/tools/agents/ui/") for each in ("", "/", "/ui"))],
)
async def test_the_ways_in_lead_to_the_page_by_a_relative_url(built, client, path, end):
    answer = await client.get(path)

    assert (answer.url.path, await answer.text()) == (end, PAGE)
    assert answer.history[0].headers["Location"].startswith("./")


@pytest.mark.parametrize(
    ("name", "kind", "caching"),
    [
        ("", "text/html", "no-cache"),
        ("icon.svg", "image/svg+xml", "no-cache"),
        ("assets/main-1A.js", "text/javascript", "public, max-age=31536000, immutable"),
    ],
)
async def test_each_file_has_its_type_its_caching_and_the_policy(built, client, name, kind, caching):
    answer = await client.get(f"/ui/{name}")

    assert (answer.content_type, answer.headers["Cache-Control"]) == (kind, caching)
    policy = dict(each.split(" ", 1) for each in answer.headers["Content-Security-Policy"].split("; "))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert {name for name, sources in policy.items() if sources == "'self'"} == {
        f"{kind}-src" for kind in ("script", "style", "img", "connect")
    }
    assert {name for name, sources in policy.items() if sources == "'none'"} == {
        *("default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types")
    }
    assert (answer.headers["X-Content-Type-Options"], answer.headers["Referrer-Policy"]) == ("nosniff", "no-referrer")
    assert {answer.headers[f"Cross-Origin-{each}-Policy"] for each in ("Opener", "Resource")} == {"same-origin"}


@pytest.mark.parametrize(("accepted", "encoding"), [("gzip, br", "gzip"), ("identity", None)])
async def test_a_file_is_compressed_for_those_who_ask(built, client, accepted, encoding):
    answer = await client.get("/ui/assets/main-1A.js", headers={"Accept-Encoding": accepted})

    assert (answer.headers.get("Content-Encoding"), await answer.text()) == (encoding, SCRIPT)


async def test_the_page_is_sent_again_only_if_it_differs(built, client):
    own, other = [(await client.get(f"/ui/{name}")).headers["ETag"] for name in ("", "icon.svg")]

    assert [(await client.get("/ui/", headers={"If-None-Match": tag})).status for tag in (own, other)] == [304, 200]


@pytest.mark.parametrize("name", ["absent.js", "assets", "../private", "..%2Fprivate", "%2e%2e/private", "%00"])
async def test_nothing_but_its_files_is_served(built, client, name):
    answer = await client.session.get(URL(f"{client.make_url('/ui/')}{name}", encoded=True))

    assert (answer.status, (await answer.json())["reason"]) == (404, "NotFound")


async def test_an_operator_without_the_files_says_so(client):
    answer = await client.get("/ui/")

    assert answer.status == 404
    assert "built without its console" in (await answer.json())["message"]

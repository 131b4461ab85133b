import asyncio
import itertools
import subprocess
import sys

import pytest
from starlette.responses import PlainTextResponse

from procfab.gateway.tools import servers as servers_module
from procfab.model import kinds
from procfab.reconciler.cluster import Cluster
from procfab.reconciler.listings import Listings
from tests.tools.rig import listed


@pytest.fixture
def check(world, admin, servers, monkeypatch):
    """Reconciles "kit" until it has a verdict. Returns its resourceVersion and its conditions."""
    monkeypatch.setattr(servers_module, "_LIST_FRESH_FOR", 0)
    monkeypatch.setattr(servers_module, "_FAULT_FRESH_FOR", 0)
    woken = asyncio.Queue()
    listings = Listings(Cluster(world.kernel, admin.client, admin.cache, admin.catalogue, servers), woken.put_nowait)

    async def check(kind=kinds.TOOL_SERVER):
        while await listings.reconcile(kind, "kit") is None:
            await woken.get()
        obj = admin.cache.get(kind, "", "kit")
        return obj["metadata"]["resourceVersion"], {each["type"]: each for each in obj["status"]["conditions"]}

    return check


async def test_ready_follows_whether_the_server_answers_and_is_written_only_when_that_changes(host, check):
    hosted = await host()
    up = await check()
    assert (up[1]["Ready"]["status"], await check()) == ("True", up)
    await hosted.stop()
    down = await check()
    assert (down[1]["Ready"]["reason"], list(down[1]), await check()) == ("Unreachable", ["Ready", "Reconciling"], down)
    await hosted.start()
    assert (await check())[1]["Ready"]["status"] == "True"


async def test_a_refusal_that_differs_only_in_its_request_id_causes_no_write(host, check):
    hosted, ids, status = await host(), itertools.count(), 503
    hosted.app = lambda *asgi: PlainTextResponse(f"overloaded (request a{next(ids)})", status)(*asgi)
    first = await check()
    assert "answered HTTP 503: overloaded" in first[1]["Ready"]["message"]
    assert await check() == first
    status = 403
    assert "answered HTTP 403" in (await check())[1]["Ready"]["message"]


async def test_a_server_that_never_answers_is_unreachable(host, check):
    hosted = await host(spec={"timeout": "1s"})
    hosted.app = lambda *_: asyncio.Event().wait()
    assert (await check())[1]["Ready"]["message"] == 'ToolServer "kit" did not answer in time'


def status_of(admin):
    return admin.cache.get(kinds.TOOL_SERVER, "", "kit")["status"]


async def test_the_status_names_the_tools_and_the_odd_ones_in_one_order(verbatim, check, admin):
    hosted = await verbatim([*listed("b", "c"), {"name": "a"}, {"name": "z", "inputSchema": 1}])
    first = await check()
    status = status_of(admin)
    assert (first[1]["Ready"]["status"], status["toolCount"], status["tools"]) == ("True", 3, ["a", "b", "c"])
    assert [(each["name"], each["action"]) for each in status["toolProblems"]] == [("z", "LeftOut"), ("a", "Mended")]
    hosted.tools.reverse()
    assert await check() == first
    hosted.tools = "garbled"
    assert ((await check())[1]["Ready"]["status"], status_of(admin)["tools"]) == ("False", ["a", "b", "c"])
    admin.list("kit", timeout="1m")
    await check()
    assert "tools" not in status_of(admin)


@pytest.mark.parametrize(("width", "shown"), [(4, 1000), (256, 256)])
async def test_the_status_of_a_server_with_many_tools_is_bounded(verbatim, check, admin, width, shown):
    await verbatim([{"name": f"{n:0{width}}"} for n in range(1200)])
    await check()
    status = status_of(admin)
    assert (status["toolCount"], len(status["tools"]), len(status["toolProblems"])) == (1200, shown, 50)


@pytest.mark.parametrize("kind", [kinds.TOOL_SERVER, kinds.MODEL_ENDPOINT], ids=lambda kind: kind.name)
async def test_ready_has_the_words_of_a_token_server_that_refuses(host, issuer, check, admin, kind):
    await host()
    server = await issuer()
    model = {"api": "OpenAI", "baseURL": "http://127.0.0.1/v1", "model": "m"} if kind is kinds.MODEL_ENDPOINT else {}
    admin.list("kit", kind, credential=server.credential, **model)
    server.scopes = ["read"]
    ready = (await check(kind))[1]["Ready"]
    assert (ready["reason"], "HTTP 400: invalid_scope: wrong or missing" in ready["message"]) == ("Unreachable", True)
    server.scopes, admin.skipped = [], 10
    assert (await check(kind))[1]["Ready"]["status"] == "True"


def test_the_operator_starts_without_the_mcp_and_tracing_sdks():
    probe = "import sys, procfab.server.main; sys.exit(len({'mcp', 'opentelemetry'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0

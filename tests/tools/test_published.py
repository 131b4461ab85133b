"""`mcp-server-time` behind `mcp-proxy`, both as published. `make unit` installs them."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from procfab.kernel.calls.tool_calls import ToolJob
from tests.tools.rig import outcome, text_of

PROGRAMS = Path(__file__).parents[2] / ".dev/mcp-time/bin"


@pytest.fixture
async def time_server(admin):
    command = [PROGRAMS / "mcp-proxy", "--host=127.0.0.1", "--", PROGRAMS / "mcp-server-time", "--local-timezone=UTC"]
    bridge = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    log = ""
    while not (address := re.search(r"running on (http://\S+)", log)):
        line = await bridge.stderr.readline()
        assert line, log
        log += line.decode()
    admin.list("time", url=f"{address[1]}/mcp")
    yield
    bridge.kill()
    await bridge.communicate()  # the server ends with its input


async def test_a_published_server_is_listed_and_called(time_server, servers):
    def convert(zone):
        arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": zone}
        return outcome(servers, ToolJob("call", "p", "team", "time", "convert_time", json.dumps(arguments).encode()))

    assert list((await servers.listing("time", "team")).tools) == ["get_current_time", "convert_time"]
    assert json.loads(text_of(await convert("Asia/Tokyo")))["target"]["datetime"].endswith("T21:00:00+09:00")
    refused = await convert("Nowhere/Town")
    assert (refused["isError"], "Invalid timezone" in text_of(refused)) == (True, True)

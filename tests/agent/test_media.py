"""Images and PDFs on their way to the model."""

import base64
import json
from contextlib import AsyncExitStack

import mcp_types as types
import pytest

from procfab_worker.runners.agent import media
from tests.agent.rig import call, calls, says
from tests.providers.rig import Providers, sent, served
from tests.support.tool_server import ToolServer

PNG, PDF = b"\x89PNG\r\n\x1a\n" + b"pixels" * 50, b"%PDF-1.7\n" + b"pages" * 50
OTHERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("azure", "gemini", "mistral", "openrouter", "vllm")]


def encoded(data):
    return base64.b64encode(data).decode()


async def given(rig, files):
    """Runs the agent as the child of one that has made these."""

    async def parent(ctx, input):
        references = [await ctx.put_file(data, name) for name, data in files.items()]
        return await (await ctx.spawn("agent", references)).result()

    await rig.world.contract("parent", parent, delegates=["agent"])
    status = await rig.run(name="parent")
    assert status.result == "done", status.message
    return (await rig.world.children("parent"))[0]


@pytest.mark.parametrize("profile", ["openai", "anthropic", *OTHERS])
async def test_those_of_an_input_and_of_a_tool_reach_each_provider_and_not_the_state(rig, monkeypatch, profile):
    async def calling(*_):
        blob = types.BlobResourceContents(uri="file:///a", mime_type="application/pdf", blob=encoded(PDF + b"2"))
        image = types.ImageContent(data=encoded(PNG + b"2"), mime_type="image/png")
        return types.CallToolResult(content=[image, types.EmbeddedResource(resource=blob)])

    monkeypatch.setattr(ToolServer, "_call", calling)
    await rig.tools()
    async with AsyncExitStack() as stack:
        provider = await (providers := Providers(rig, stack)).listed(profile)
        await rig.agent(model=profile, tools=["big"])
        provider.script(calls(call("kit__big", text="a", times=1)), says("done"))
        child = await given(rig, {"a.png": PNG, "b.pdf": PDF})

        assert all(f'{encoded(data)}"' in sent(provider) for data in (PNG, PDF, PNG + b"2", PDF + b"2"))
        assert encoded(PNG) in sent(provider, 0) and len(served(provider)) == 2
        await providers.check(process=child.name)
    state = await rig.world.kernel.run(lambda work: work.read(child.id, "state", b""))
    assert b"a.png" in state and encoded(PNG).encode()[:40] not in state


async def test_a_provider_that_takes_no_pdf_still_gets_the_images(rig):
    async with AsyncExitStack() as stack:
        provider = await Providers(rig, stack).listed("ollama")
        await rig.agent(model="ollama")
        provider.script(says("done"))
        await given(rig, {"a.png": PNG, "b.pdf": PDF})

    assert encoded(PNG) in sent(provider) and "b.pdf is not shown: the model's provider refused it" in sent(provider)


async def test_the_largest_that_fit_are_shown_and_the_model_is_told_of_the_rest(rig):
    sizes = {"old.png": 1000, "a.png": media.MAX_CALL_BYTES - media.MAX_FILE_BYTES, "b.png": media.MAX_FILE_BYTES}
    files = {name: PNG.ljust(size) for name, size in (sizes | {"large.png": media.MAX_FILE_BYTES + 1}).items()}
    await rig.agent(says("done"))
    await given(rig, files | {"false.png": b"text", "plain.txt": PNG})

    parts = rig.sent[0]["messages"][-1]["content"]
    words = json.dumps([part for part in parts if part["type"] == "text"])
    assert [part["type"] for part in parts].count("image_url") == 2
    for note in (
        "old.png is not shown: newer",
        "large.png is not shown: it is larger",
        "false.png is not shown: it is no",
    ):
        assert note in words


async def test_read_file_shows_an_image_and_a_reference_that_cannot_be_read_is_only_a_note(rig, pods):
    steps = calls(call("shell", command=f"echo {encoded(PNG)} | base64 -d >a.png"), call("read_file", path="a.png"))
    await rig.agent(steps, says("done"), grants={"shell": True})

    assert (await rig.run({"$file": f"file-{'f' * 32}", "name": "x.png"})).result == "done"
    assert "x.png is not shown" in rig.sent[0]["messages"][-1]["content"]
    assert rig.sent[1]["messages"][-1]["content"][-1]["image_url"]["url"] == f"data:image/png;base64,{encoded(PNG)}"

"""Saves a store and its objects with work in flight, as this release writes them. Later ones are held to it.

At a release, run `python -m tests.upgrade.save tests/upgrade/schema-N` and commit the folder. It never changes again.
The folder gets a backup, the objects that Kubernetes would hold, and the calls that the model has answered.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from textwrap import dedent
from unittest.mock import patch

from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.observe import messages
from procfab.kernel.worker.meter import Meter
from procfab.model.catalogue import Price
from procfab.model.spend import Quote, Tokens
from tests.agent.rig import Rig
from tests.support import world as worlds
from tests.support.models import caller_of
from tests.support.objects import objects_of
from tests.support.settings import SETTINGS
from tests.support.world import RESIDENT
from tests.upgrade import conversations

NAMESPACE = "upgrade-sample"  # a test replaces it, so it must occur nowhere by chance
MODEL = f"{NAMESPACE}-model"
PRICE = {"input": "1", "output": "2"}

SCRIPTS = {
    "nap": """
        async def on_input(ctx, input):
            await ctx.sleep(input)
            return input
    """,
    "boss": """
        import os

        async def on_input(ctx, input):
            drawn = await ctx.step("draw", lambda: os.environ.get("DRAW", "again"), idempotent=False)
            exits = await ctx.gather([await ctx.spawn("nap", each) for each in input])
            return {"drawn": drawn, "naps": [exit.result for exit in exits]}
    """,
    "ledger": """
        async def on_input(ctx, input):
            ctx.state["seen"] = [*ctx.state.get("seen", []), input]
            if input == "nap":
                await ctx.sleep("1h")
            return ctx.state["seen"]
    """,
    "alarmed": """
        async def on_input(ctx, input):
            if input == "set":
                ctx.set_alarm("1h", "ring")
            return ctx.state.get("rung", [])

        async def on_alarm(ctx, alarm):
            ctx.state["rung"] = [*ctx.state.get("rung", []), alarm.message]
    """,
    "asker": """
        async def on_input(ctx, input):
            return await ctx.escalate("Which?", options=["red", "blue"])
    """,
}
BOSS = {
    "capabilities": {"delegates": [{"contract": "nap"}], "models": [MODEL]},
    "constraints": {"deadline": "1d", "dailyBudget": {"tokens": 1000}},
}


def quote(tokens):
    return Quote(MODEL, Price(**PRICE), tokens // 2, tokens // 2, tokens // 2, False)


async def fill(world):
    """Returns the objects that have no status to keep."""
    endpoint = {"api": "OpenAI", "baseURL": "http://127.0.0.1:1/v1", "model": "none", "price": PRICE}
    definitions = [{"kind": "ModelEndpoint", "metadata": {"name": MODEL}, "spec": endpoint}]
    for name, script in SCRIPTS.items():
        spec = {"task": name, "worker": {"script": dedent(script)}, "constraints": {"deadline": "1d"}}
        spec |= BOSS if name == "boss" else {}
        await world.declare(name, **spec)
        definitions.append({"kind": "TaskContract", "metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec})

    async def start(name, **spec):
        await world.observe(name, uid := str(uuid.uuid4()), 1, {"contract": name} | spec)
        return uid

    with patch.dict(os.environ, DRAW="before the upgrade"):
        await start("boss", input=["0s", "1h", "1h"])
    meter = Meter(world.kernel, Wakeups(world.kernel))
    async with meter.reserve(await caller_of(world, "boss"), quote(600)) as reservation:
        reservation.tokens = Tokens(input=300, output=300)
    batch = [
        messages.ObservedMessage(f"ledger-{n}", str(uuid.uuid4()), x) for n, x in enumerate(["a", "nap", "b", "c"], 1)
    ]
    await world.kernel.run(messages.accept, NAMESPACE, "ledger", await start("ledger", **RESIDENT), batch)
    await start("alarmed", input="set", **RESIDENT)
    await start("asker")
    await world.wait("5m")
    assert not world.pods, "pods cannot be saved"
    return definitions


async def save(folder, scratch):
    worlds.NAMESPACE = NAMESPACE
    async with Rig.serving(scratch) as rig:
        world = rig.world
        objects = [await conversations.converse(rig, NAMESPACE), *await fill(world), *await objects_of(world)]
    folder.mkdir()
    (folder / "model-calls.jsonl").write_text(
        "".join(f"{json.dumps(each)}\n" for each in conversations.signed(rig.provider))
    )
    lines = ",\n".join(map(json.dumps, objects))
    (folder / "objects.json").write_text(
        f'{{"namespace": "{NAMESPACE}", "now": {world.now}, "objects": [\n{lines}\n]}}\n'
    )
    (scratch / "config.json").write_text(json.dumps(SETTINGS | {"store": {"path": str(scratch / "store.db")}}))
    with (folder / "store.jsonl").open("wb") as file:
        subprocess.run(["procfab-store", "backup", "--config", scratch / "config.json"], stdout=file, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(save(Path(sys.argv[1]), Path(scratch)))

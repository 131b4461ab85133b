"""The built-in agent's part of a sample: a resident between messages, and an agent in the middle of a turn."""

import uuid

from e2e.harness.scripted.profile import Request
from e2e.harness.scripted.profiles.anthropic import Anthropic
from procfab.kernel.observe import messages
from tests.agent.rig import call, calls, says
from tests.support.world import RESIDENT

SPEC = {
    "task": "Help.",
    "capabilities": {"models": ["claude"], "tools": [{"server": "kit", "allow": ["add"]}]},
    "constraints": {"deadline": "1d"},
}


class _Unbound(Anthropic):
    """A Claude that takes its thinking back after the tools have changed, as the released agent needs."""

    thinking_binding = None


async def converse(rig, namespace):
    """Returns the contract that both run."""
    world = rig.world
    rig.provider._profile = _Unbound()
    await rig.tools()
    await world.declare("helper", **SPEC)

    async def start(name, **spec):
        await world.observe(name, uid := str(uuid.uuid4()), 1, {"contract": "helper"} | spec)
        await rig.until(lambda: not rig.provider.replies)
        await world.wait("5m")
        return uid

    rig.provider.script(calls(call("kit__add", a=1200, b=34)), says("It is 1234."))
    uid = await start("resident", input="Add 1200 and 34.", **RESIDENT)
    rig.provider.script(calls(call("set_alarm", when="3h", note="tea time")), says("I will."))
    observed = messages.ObservedMessage("resident-1", str(uuid.uuid4()), "Remind me of tea.")
    await world.kernel.run(messages.accept, namespace, "resident", uid, [observed])
    await rig.until(lambda: not rig.provider.replies)

    rig.provider.script(calls(call("kit__add", a=5000, b=678)), calls(call("ask_person", question="Which currency?")))
    await start("parked", input="Add 5000 and 678, and ask for the currency.")
    assert not rig.provider.refusals
    return {"kind": "TaskContract", "metadata": {"namespace": namespace, "name": "helper"}, "spec": SPEC}


def signed(provider):
    """Each call to the model, with what its reply's thinking was signed with."""
    return [{key: each[key] for key in ("path", "body", "echo")} for each in provider.calls]


def recall(provider, signed):
    """Makes a strict Claude that knows the saved signatures, and the conversation that each is bound to."""
    provider.profile = "anthropic"
    for each in signed:
        provider.profile.sign(Request(each["path"], each["body"], {}), "", each["echo"])

"""One process in the same surroundings, on the test kit and on the real kernel, behind one interface.

Of its children and specialists, `echo` answers with its input, `nap` does so after that many seconds, and `broken`
fails.

The tools `kit/echo`, `kit/add` and `kit/reject` return at once, and `kit/hold` after `HOLD` seconds. The model `gpt`
says "ok". A person takes `THINK` seconds, and then refuses "No?" or gives the answer in `ANSWERS`.
"""

import asyncio
import json
import math

from procfab.kernel.commands import decisions
from procfab.model.records import Call, Decision, OutputChunk, Process, Request, Role
from procfab.store.filters import SET, at_most
from procfab_worker import KubeError
from procfab_worker.testing import Fails, Harness, RequestFailed, Succeeds
from tests.support.handlers import broken, echo, nap
from tests.support.world import NAMESPACE
from tests.worker.peer import module

START = 1_800_000_000
HOLD = 600
THINK = 90
ANSWERS = {"Which?": "b"}
TOOLS = ("add", "echo", "hold", "reject")
CALLEES = {"echo": echo, "nap": nap, "broken": broken}


def kube(method, path, body):
    if path == "/api/v1/nodes":
        raise KubeError(403, "forbidden")
    return {"method": method, "body": body}


class OnKit:
    def __init__(self, *, replay):
        self.replays = replay

    async def load(self, on_input, *more, resident=False, child=False):
        callees = {
            "echo": lambda input: input,
            "nap": lambda seconds: Succeeds(seconds, after=seconds),
            "broken": Fails("ValueError: no good"),
        }
        self._harness = Harness(
            module(on_input, **{handler.__name__: handler for handler in more}),
            children=callees,
            specialists=callees,
            tools={
                "kit/add": lambda arguments: {"sum": arguments["a"] + arguments["b"]},
                "kit/echo": lambda arguments: arguments["text"],
                "kit/hold": Succeeds("done", after=HOLD),
                "kit/reject": Fails("cannot do reject"),
            },
            person=lambda asked: Fails(after=THINK) if asked == "No?" else Succeeds(ANSWERS.get(asked), after=THINK),
            models={"gpt": "ok"},
            kube=kube,
            resident=resident,
            replay=self.replays,
            name="subject",
            namespace=NAMESPACE,
            task="subject",
            now="2027-01-15T08:00:00Z",
        )

    async def send(self, input=None):
        return await self._harness.send_async(input)

    async def advance(self, seconds):
        return await self._harness.advance_async(seconds)

    @property
    def elapsed(self):
        return self._harness.now.timestamp() - START

    async def state(self):
        return self._harness.state

    async def output(self):
        return self._harness.output

    async def children(self):
        return [(child.phase, child.reason) for child in self._harness.spawned]

    async def calls(self):
        """How many reached the model, and how many a tool."""
        return len(self._harness.chats), len(self._harness.tool_calls)


class OnKernel:
    """With `replay`, a pod is given up as soon as its turn parks."""

    def __init__(self, rig, *, replay):
        self._rig = rig
        self._world = world = rig.world
        self.replays = replay
        surroundings = world.surroundings
        world.surroundings = lambda pod: surroundings(pod) | {"kube": self._kube}

    async def load(self, on_input, *more, resident=False, child=False):
        world, self._resident, self._is_child = self._world, resident, child
        self._tools = await self._rig.tools()
        for name, handler in CALLEES.items():
            await world.contract(name, handler)
            await world.start(name, type="Specialist")
        granted = {"specialists": list(CALLEES), "models": ["gpt"], "tools": [{"server": "kit", "allow": TOOLS}]}
        worker = {"idleTimeout": "0s" if self.replays else "1d"}
        await world.contract("subject", on_input, *more, delegates=CALLEES, capabilities=granted, worker=worker)
        if resident:
            await world.start("subject", type="Scoped", resident=True)

    async def send(self, input=None):
        world = self._world
        if self._resident:
            id = await world.send("subject", input)
        else:
            await self._start(input)
            (id,) = [request.id for request in await self._requests()]
        await self._settle()
        while not (ended := await world.find(Request, id=id, finished_at=SET)):
            await self._pass_time(math.inf)
        return await self._answer(ended[0])

    async def advance(self, seconds):
        end, ended = self._world.now + seconds, {request.id for request in await self._requests(finished_at=SET)}
        while self._world.now < end:
            await self._pass_time(end)
        return [await self._answer(r) for r in await self._requests(finished_at=SET) if r.id not in ended]

    @property
    def elapsed(self):
        return self._world.now - START

    async def state(self):
        id = (await self._process()).id
        return await self._world.kernel.run(lambda work: json.loads(work.read(id, "state"))) or {}

    async def output(self):
        chunks = await self._world.find(OutputChunk, request=(await self._requests())[-1].id, order="position")
        text = ""
        for chunk in chunks:
            text = "" if chunk.value is None else text + chunk.value
        return text

    async def children(self):
        found = await self._world.find(Process, parent=(await self._process()).id, role=Role.CHILD, order="position")
        return [(child.phase, child.cause.reason) for child in found]

    async def calls(self):
        return len(self._rig.sent), len(self._tools.calls)

    async def _start(self, input):
        async def parent(ctx, input):
            await ctx.spawn("subject", input)

        if self._is_child:
            await self._world.contract("parent", parent, delegates=["subject"])
        await self._world.start("parent" if self._is_child else "subject", input=input)

    async def _process(self):
        (process,) = await self._world.find(Process, contract="subject")
        return process

    async def _requests(self, **filters):
        return await self._world.find(Request, process=(await self._process()).id, order="position", **filters)

    async def _answer(self, request):
        if request.outcome.phase != "Succeeded":
            raise RequestFailed(request.outcome.reason, request.outcome.message, request.outcome.log_tail or "")
        return await self._world.kernel.run(lambda work: json.loads(work.read(request.id, "result")))

    async def _pass_time(self, end):
        """Until the next thing is due."""
        world = self._world
        wakes = [process.wake_at for process in await world.find(Process, wake_at=SET)]
        held = [call.created_at + HOLD for call in await world.find(Call, tool="hold")]
        asked = [question.created_at + THINK for question in await world.find(Decision, closed_at=None)]
        await world.wait(f"{max(min([end, *wakes, *held, *asked]) - world.now, 0):g}s")
        await self._settle()

    async def _settle(self):
        """Plays the person and the slow tool, until all that can happen without time passing has happened."""
        world = self._world
        while True:
            await world.catch_up()
            activity = world.activity
            calls = await world.find(Call)
            if any(call.tool == "hold" and call.created_at + HOLD <= world.now for call in calls):
                self._tools.released.set()
            if due := await world.find(Decision, closed_at=None, created_at=at_most(world.now - THINK)):
                await self._decide(due)
            elif any(call.tool != "hold" or self._tools.released.is_set() for call in calls):
                await asyncio.sleep(0.001)  # a call takes real time, and none on the kernel's clock
            elif activity == world.activity and all(pod.is_quiet for pod in world.pods.values()):
                return

    async def _decide(self, questions):
        name = (await self._process()).name

        def decide(work):
            for each in questions:
                verdict = {"approve": each.summary != "No?", "answer": ANSWERS.get(each.summary), "id": each.id}
                decisions.decide(work, NAMESPACE, name, "on-call", **verdict)

        await self._world.kernel.run(decide)

    async def _kube(self, method, path, body, /, **media):
        return kube(method, path, body)

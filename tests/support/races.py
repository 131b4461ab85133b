"""Has two replicas of a real PostgreSQL store run operations at the worst moment for each other."""

import asyncio
import itertools
import json
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from procfab.kernel.calls import model_calls
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.engine.streaming import stream
from procfab.kernel.observe import contracts, messages, processes
from procfab.kernel.pods import identity, pods
from procfab.kernel.worker import turns
from procfab.model import protocol
from procfab.model.contract import ContractSpec, Version
from procfab.model.process import ProcessSpec
from procfab.model.records import Pod, Process, Request
from procfab.model.spend import Quote, Tokens
from procfab.store import bridge
from tests.support.settings import settings

NS = "team"
QUOTE = Quote("model", None, input_estimate=40, input_bound=40, max_output=20, is_flexible=False)  # 60 tokens


class Turn(NamedTuple):
    """A worker's side of it. Each method gives an operation, to run or to race."""

    caller: identity.PodIdentity
    id: str
    request: str

    def effect(self, kind, key="", **args):
        effect = protocol.Effect(key=f"{kind}:{key}", kind=kind, args=args)
        return turns.perform, self.caller, protocol.Effects(turn=self.id, after=0, effects=[effect])

    def commit(self, answer="done"):
        return turns.commit, self.caller, protocol.Commit(turn=self.id, answer=answer)

    def reserve(self, call):
        return model_calls.reserve, self.caller, call, QUOTE


def settle(call, tokens):
    return model_calls.settle, call, Tokens(input=tokens), QUOTE, "", None


def contract(name, *, worker=None, **spec):
    capabilities = {"delegates": [{"contract": "leaf"}], "specialists": ["a", "b", "c", "d"]}
    spec = {"task": name, "worker": {"handler": "none"} | (worker or {}), "capabilities": capabilities} | spec
    return contracts.observe, NS, name, Version(spec=ContractSpec.model_validate(spec), documents={})


def process(name, contract, uid=None, **spec):
    spec = ProcessSpec.model_validate({"contract": contract} | spec)
    return processes.observe, processes.ObservedProcess(NS, name, uid or name, 1, spec)


def message(name, id):
    return messages.accept, NS, name, name, [messages.ObservedMessage(id, id, 1)]


class Track(AsyncExitStack):
    def __init__(self, database, **changes):
        super().__init__()
        self.database, numbers = database, itertools.count()
        self.stores = [database.open() for _ in range(3)]
        self.kernels = [
            Kernel(store, settings(**changes), lambda: 1_800_000_000.0, lambda: f"{next(numbers):012d}")
            for store in self.stores
        ]
        for store in self.stores:
            self.push_async_callback(store.close)

    async def run(self, *operations):
        """One after another. Returns what the last does."""
        return [await self.kernels[0].run(*operation) for operation in operations][-1]

    async def find(self, kind, /, **filters):
        return await self.run([lambda work: work.tx.find(kind, **filters)])

    async def process(self, name):
        (found,) = await self.find(Process, name=name, deleted=False)
        return found

    async def request(self, id):
        (found,) = await self.find(Request, id=id)
        return found

    async def children(self, turn, count):
        """Spawns them, and gives them their objects. Returns their names."""
        await self.run(*(turn.effect("spawn", str(n), contract="leaf") for n in range(count)))
        found = await self.find(Process, parent_request=turn.request, order="position")
        for child in found:
            seen = processes.ObservedProcess(NS, child.name, f"uid-{child.id}", 1, child.spec, child_id=child.id)
            await self.run((processes.observe, seen))
        return [child.name for child in found]

    async def turn(self, name):
        """Starts the process's pod, which takes its turn."""
        (pod,) = await self.find(Pod, process=(await self.process(name)).id, fenced_at=None)
        caller = identity.PodIdentity(NS, pod.name, "uid")
        starting = (
            (pods.record_creation, pod.id, "uid"),
            (pods.record_rights, pod.id),
            (turns.hello, caller, protocol.Hello()),
        )
        document = await self.run(*starting, (turns.take, caller))
        taken = json.loads(b"".join([chunk async for chunk in stream(self.kernels[0], document)]))
        return Turn(caller, taken["id"], taken["request"])

    async def side_by_side(self, first, second):
        """The first runs up to its commit. The second then gets as far as the store lets it, before either commits."""
        go_on = asyncio.Event()
        try:
            racers = [await self._start(1, first, go_on), await self._start(2, second, go_on)]
        finally:
            go_on.set()
        return await asyncio.gather(*racers)

    async def overtaking(self, first, second):
        """The second has read all, with the locks that it took as it went. The first then gets as far as it can."""
        go_on, at_once = asyncio.Event(), asyncio.Event()
        at_once.set()
        try:
            slow = await self._start(2, second, go_on, stops_early=True)
            fast = await self._start(1, first, at_once)
            while not (fast.done() or await self._waits_for_a_lock(self.stores[1])):
                await asyncio.sleep(0.005)
        finally:
            go_on.set()
        return await asyncio.gather(fast, slow)

    async def _start(self, number, operation, go_on, stops_early=False):
        store, arrived = self.stores[number], asyncio.Event()

        def stop(tx):
            arrived.set()
            bridge.wait(go_on.wait())

        def held(change, tx):
            result = change(tx)
            if not stops_early and tx.changed:
                tx.check()  # so it stands still with its locks
            stop(tx)
            return result

        def transact(change, committed, **options):
            return type(store).transact(store, partial(held, change), committed, **options)

        store.transact = transact
        racer = asyncio.create_task(self.kernels[number].run(*operation))
        while not (arrived.is_set() or racer.done() or await self._waits_for_a_lock(store)):
            await asyncio.sleep(0.005)
        return racer

    async def _waits_for_a_lock(self, store):
        if (session := store.links[-1].session) is None:
            return False
        question = "SELECT cardinality(pg_blocking_pids(?))", session.driver.get_server_pid()
        return bool((await self.run([lambda work: work.tx.query(*question)]))[0][0])

"""The real kernel and store against the real worker runtime, in one event loop, with time passed in.

`World` stands where Kubernetes and the reconciler would: it starts a worker for each pod that the kernel plans.
"""

import asyncio
import contextvars
import itertools
import json
import sys
from dataclasses import replace
from types import ModuleType

from procfab.kernel.commands.processes import failed_request, input_of
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.engine.streaming import stream
from procfab.kernel.engine.wakeups import Wakeups
from procfab.kernel.lifecycle import attempts, questions
from procfab.kernel.maintenance import timers
from procfab.kernel.observe import contracts, messages, namespaces, processes, staged_inputs
from procfab.kernel.pods import identity, pods, pools
from procfab.kernel.query import ledgers, reports, statuses, transcripts
from procfab.kernel.worker.service import WorkerService
from procfab.model.contract import ContractSpec, Version
from procfab.model.fields import seconds
from procfab.model.process import ProcessSpec
from procfab.model.quota import QuotaSpec
from procfab.model.records import Origin, Pod, Process, Request
from procfab.model.values import BadValue
from procfab.rules import failure
from procfab.store.filters import SET, at_most
from procfab.store.sqlite import SqliteStore
from procfab_worker import protocol
from procfab_worker.host import Host
from procfab_worker.runtime import Worker
from tests.support.settings import settings

NAMESPACE = "team"
RESIDENT = {"type": "Scoped", "resident": True}

_current = contextvars.ContextVar("pod")
_modules = itertools.count()


def current_pod():
    """In a handler."""
    return _current.get()


async def hang(until=None):
    """In a handler: work that is under way, and goes on for ever or until the event is set."""
    pod = _current.get()
    pod.hanging = until or asyncio.Event()
    await pod.hanging.wait()


class RunningPod:
    def __init__(self, world, record):
        self.world = world
        self.caller = identity.PodIdentity(record.namespace, record.name, f"uid-{record.name}")
        self.hanging = None
        self.silent = False
        self.calls = []
        self.log = ""  # of each process that leaves it to a sibling
        context = contextvars.copy_context()
        context.run(_current.set, self)
        self.task = asyncio.create_task(self._supervise(), context=context)

    async def _supervise(self):
        while True:
            self._has_successor = False
            try:
                await Worker(self, host=self._host(), **self.world.surroundings(self)).run()
            except protocol.Fenced:
                if not self._has_successor:
                    raise
            self.hanging = self.world.cleaning
            await self.hanging.wait()
            self.caller, self.hanging = replace(self.caller, reuses=self.caller.reuses + 1), None

    def _host(self):
        host = Host(self)
        if self.world.can_clean:
            host.introduction = {"reusable": True, "lastLog": self.log if self.caller.reuses else ""}
        return host

    async def call(self, name, body):
        self.world.activity += 1
        self.calls.append(state := "rest" if name == "next" or body.get("park") else name)
        try:
            reply = await self.world.call(self.caller, name, body)
            self._has_successor |= "separator" in reply
            return reply
        except identity.Fenced as error:
            raise protocol.Fenced(str(error)) from None
        except identity.TurnOver as error:
            raise protocol.TurnOver(str(error)) from None
        except BadValue as error:
            raise protocol.Refused(str(error)) from None
        finally:
            self.calls.remove(state)
            self.world.activity += 1

    @property
    def is_quiet(self):
        if self.task.done():
            assert isinstance(self.task.exception(), protocol.Fenced)
            return True
        if self.hanging and not self.hanging.is_set():
            return set(self.calls) <= {"rest", "wait"}
        return set(self.calls) == {"rest"}

    async def kill(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)


class _Counting:
    def __init__(self, store):
        self.under_way, self._store = 0, store

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def transact(self, *args, **options):
        self.under_way += 1
        try:
            return await self._store.transact(*args, **options)
        finally:
            self.under_way -= 1


class World:
    def __init__(self, store, /, channel=None, **changes):
        self.now = 1_800_000_000.0
        self.activity = 0
        self.kubernetes_events = []
        self.pods = {}
        self.pods_started = 0
        self.quota = None
        self.can_clean = False  # whether workers offer their pods for reuse
        self.cleaning = asyncio.Event()  # clear it, and a pod's cleaning takes until it is set
        self.cleaning.set()
        self.surroundings = lambda pod: {}  # further arguments for a pod's Worker
        self.store = store
        self._counting = _Counting(store)
        self.kernel = Kernel(self._counting, settings(**changes), lambda: self.now, channel=channel)
        self.kernel.commit_listeners.append(self._on_commit)
        self.service = WorkerService(self.kernel, Wakeups(self.kernel))
        self._numbers = itertools.count()
        self._modules = []
        self._pooled = set()

    @classmethod
    def at(cls, path, **changes):
        return cls(SqliteStore(path, durable=False), **{"files": {"path": path.parent}} | changes)

    async def close(self):
        for pod in self.pods.values():
            await pod.kill()
        for name in self._modules:
            del sys.modules[name]
        self.kernel.validator.close()
        await self.store.close()

    async def call(self, caller, name, body):
        """As a worker."""
        data = json.dumps(body, separators=(",", ":")).encode()
        return await self.parsed(await self.service.call(caller, name, data))

    async def parsed(self, document):
        return json.loads(b"".join([chunk async for chunk in stream(self.kernel, document)]))

    # What users do.

    async def contract(self, name, *handlers, delegates=(), **spec):
        module = ModuleType(f"handlers_{next(_modules)}")
        vars(module).update({handler.__name__: handler for handler in handlers[1:]}, on_input=handlers[0])
        sys.modules[module.__name__] = module
        self._modules.append(module.__name__)
        spec["worker"] = {"handler": module.__name__} | spec.get("worker", {})
        spec["capabilities"] = {"delegates": [{"contract": d} for d in delegates]} | spec.get("capabilities", {})
        await self.declare(name, **spec)

    async def declare(self, name, **spec):
        """A contract just as it is given."""
        spec = ContractSpec.model_validate({"task": name} | spec)
        version = Version(spec=spec, documents={each.name: each.text for each in spec.context.documents})
        if spec.worker.warm or spec.worker.reuse != "None":
            self._pooled.add(name)
        await self.kernel.run(contracts.observe, NAMESPACE, name, version)
        await self.catch_up()

    async def start(self, name, contract=None, **spec):
        await self.observe(name, f"uid-{next(self._numbers)}", 1, {"contract": contract or name} | spec)
        return await self.status(name)

    async def edit(self, name, **changes):
        process = await self.process(name)
        spec = process.spec.model_dump(exclude_unset=True) | changes
        await self.observe(name, process.uid, process.generation + 1, spec)
        return await self.status(name)

    async def observe(self, name, uid, generation, spec, **more):
        seen = processes.ObservedProcess(NAMESPACE, name, uid, generation, ProcessSpec.model_validate(spec), **more)
        await self.kernel.run(processes.observe, seen)
        await self.catch_up()

    async def delete(self, name):
        await self.kernel.run(processes.observe_absence, NAMESPACE, name)
        await self.catch_up()

    async def send(self, name, *inputs):
        """Returns the id of each message, or of the only one."""
        batch = [
            messages.ObservedMessage(f"m{n}", f"m{n}", input) for input, n in zip(inputs, self._numbers, strict=False)
        ]
        await self.kernel.run(messages.accept, NAMESPACE, name, (await self.process(name)).uid, batch)
        await self.catch_up()
        return batch[0].uid if len(batch) == 1 else [observed.uid for observed in batch]

    async def ask(self, name, input=None):
        return await self.message(await self.send(name, input))

    async def limit(self, stored=None, **spec):
        """With one AgentQuota, or with none."""
        quotas = {"team": QuotaSpec.model_validate(spec)} if spec else {}
        await self.kernel.run(namespaces.observe_quotas, NAMESPACE, quotas, stored)

    async def retry(self, name, as_name):
        """As the API does for a run."""
        old = await self.process(name)
        failed = await self.kernel.run(failed_request, old.id, None)
        input = await self.kernel.run(input_of, failed.request)
        staged = await self.kernel.run(staged_inputs.put, NAMESPACE, as_name, Origin("ann", failed.request), input)
        await self.observe(as_name, f"uid-{next(self._numbers)}", 1, {"contract": old.contract}, staged=staged)
        return await self.status(as_name)

    async def withdraw(self, message):
        await self.kernel.run(messages.withdraw, message)
        await self.catch_up()

    # What users see.

    async def find(self, kind, **filters):
        return await self.kernel.run(lambda work: work.tx.find(kind, **filters))

    async def process(self, name):
        return (await self.find(Process, name=name, order="deleted"))[0]

    async def status(self, name):
        id = (await self.process(name)).id
        return await self.kernel.run(lambda work: statuses.of_process(work, work.process(id)).status)

    async def message(self, id):
        return await self.kernel.run(lambda work: statuses.of_request(work, work.tx.load(Request, id)).status)

    async def decisions(self):
        found = await self.kernel.run(reports.open_decisions, NAMESPACE, None, (0, ""), 0)
        return [await self.parsed(await self.kernel.run(questions.show, decision)) for decision in found]

    async def children(self, name):
        return await self.find(Process, parent=(await self.process(name)).id, order="position")

    async def journal(self, name):
        return await self.kernel.run(reports.journal, (await self.process(name)).id, 0, 0)

    async def transcript(self, name, request=None):
        id, items, page = (await self.process(name)).id, [], None
        while not (page and page.is_current):
            page = await self.kernel.run(transcripts.page, id, request, page.reached if page else 0)
            items += [await self.parsed(item) for item in page.items]
        return items

    async def spend(self):
        return [row async for row in ledgers.spend(self.kernel, NAMESPACE, "0", "9")]

    # What happens to them.

    async def lose_pod(self, name, finding=None):
        (pod,) = await self.find(Pod, process=(await self.process(name)).id, fenced_at=None)
        await self.pods.pop(pod.id).kill()
        await self.kernel.run(attempts.pod_ended, pod.id, finding or failure.lost(pod.name, "was deleted"))
        await self.catch_up()

    async def wait(self, duration):
        """Lets time pass, stopping at each moment that the kernel asked to be woken at."""
        end = self.now + seconds(duration)
        while due := await self.find(Process, wake_at=at_most(end), order="wake_at", limit=1):
            await self._move_clock(max(self.now, due[0].wake_at))
        await self._move_clock(end)

    async def stay_down(self, duration):
        """Lets time pass with nobody looking."""
        self.now += seconds(duration)
        self.kernel.resume_listening()
        await self._move_clock(self.now)

    async def _move_clock(self, now):
        self.now = now

        def wake(work):
            for id, pod in self.pods.items():
                if not pod.silent:
                    work.tx.load(Pod, id).seen_at = now
            for process in work.tx.find(Process, wake_at=at_most(now), order="wake_at, parent IS NOT NULL"):
                work.touch(process)

        await self.kernel.run(wake)
        await self.catch_up()

    async def catch_up(self):
        async with asyncio.timeout(120):
            quiet_rounds = 0
            while quiet_rounds < 3:
                before = self.activity
                await self._play_kubernetes()
                is_idle = self.activity == before and not self._counting.under_way
                is_quiet = is_idle and all(pod.is_quiet for pod in self.pods.values())
                quiet_rounds = quiet_rounds + 1 if is_quiet else 0
                await asyncio.sleep(0 if is_quiet else 0.001)

    async def _play_kubernetes(self):
        run = self.kernel.run
        while await run(timers.advance_some, NAMESPACE):
            pass
        for child in await self.find(Process, uid=None, deleted=False, order="position"):
            seen = processes.ObservedProcess(NAMESPACE, child.name, f"uid-{child.id}", 1, child.spec, child_id=child.id)
            await run(processes.observe, seen)
        for contract in self._pooled:
            await run(pools.maintain, NAMESPACE, contract)
        for pod in await self.find(Pod, fenced_at=SET):
            if running := self.pods.pop(pod.id, None):
                await running.kill()
            await run(pods.forget, pod.id)
        for pod in await self.find(Pod, uid=None, fenced_at=None):
            if self.quota is not None and len(self.pods) >= self.quota:
                await run(pods.record_refusal, pod.id, failure.Cause("PodRefused", "exceeded quota"), by_quota=True)
                continue
            await run(pods.record_creation, pod.id, f"uid-{pod.name}")
            self.pods[pod.id] = RunningPod(self, pod)
            self.pods_started += 1
        for pod in await self.find(Pod, uid=SET, process=SET, bound=False, fenced_at=None):
            await run(pods.record_rights, pod.id)

    def _on_commit(self, changes):
        self.activity += bool(changes.processes or changes.warm_pods)
        self.kubernetes_events += changes.kubernetes_events

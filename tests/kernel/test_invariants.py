"""Drives the real kernel and store through random histories, and holds them to `support/invariants.py`.

The workers here are Hypothesis: at each step it picks a pod and has it spawn, wait, park, commit or fail. Any operation
may be cut off at any statement, after which the operator restarts from what is on disk. A reply may be lost, so that
the call is made twice.
"""

import asyncio
import itertools
import json
import os
import random
from contextlib import suppress

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from procfab.kernel.calls import tool_calls
from procfab.kernel.commands import decisions
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.engine.streaming import stream
from procfab.kernel.lifecycle import attempts
from procfab.kernel.maintenance import retention, timers
from procfab.kernel.observe import contracts, messages, processes
from procfab.kernel.pods import identity, pods
from procfab.kernel.worker import turns
from procfab.model import protocol
from procfab.model.contract import ContractSpec, Version
from procfab.model.process import ProcessSpec
from procfab.model.reasons import Cause
from procfab.model.records import OVERDUE, Alarm, Call, Decision, MailboxEvent, Pod, Process, Request, Role
from procfab.rules import failure
from procfab.store.filters import SET, at_most
from tests.support import invariants
from tests.support.settings import settings as operator_settings

NS = "team"
ROOTS = {
    "once": {"type": "Ephemeral"},
    "scoped": {"type": "Scoped"},
    "resident": {"type": "Scoped", "resident": True},
    "a": {"type": "Specialist"},
    "b": {"type": "Specialist"},
}
TOOLS = [{"server": "kit", "allow": ["free"], "approve": ["guarded"]}]
HOOKS = {"endRequest": [{"contract": "hook"}, {"contract": "hook", "async": True}]}
EDITIONS = [
    {},
    {"hooks": HOOKS},
    {"success": {"review": {"contract": "hook"}}, "failure": {"recovery": {"contract": "hook"}, "escalate": True}},
    {
        "capabilities": {"delegates": [{"contract": "main", "approve": True}], "specialists": ["a", "b"]},
        "hooks": {"decision": [{"contract": "hook"}]},
    },
    {"constraints": {"budget": {"children": 1, "turns": 2}}, "failure": {"onBudget": "Escalate"}},
]
VERDICTS = [{"verdict": v, "action": a} for v in ("approve", "revise") for a in ("retry", "resolve", "escalate")]

pick = st.integers(0, 1000)
STEPS = ["spawn", "spawn", "keyed", "gather", "gather", "timed", "sleep", "ask", "ask", "escalate", "kill", "wake"]
STEPS += ["tool", "guarded"]
ENDINGS = ["park"] * 4 + ["answer"] * 2 + ["none"] * 2 + ["alarm", "cancel", "bad", "fail", "busy"]
# With no timer and no person to end a wait, a cycle of asks is soon closed, and shows.
TANGLING = (["ask", "ask", "spawn", "gather"], ["park"] * 4 + ["alarm", "none", "answer"])


class PowerCut(Exception):
    pass


class FragileStore:
    def __init__(self, store):
        self.identity, self.close = store.identity, store.close
        self.writes_left = None
        self._store = store

    def transact(self, change, committed, **options):
        def fragile(tx):
            self._connection, tx._connection = tx._connection, self
            result = change(tx)
            tx.flush()
            return result

        return self._store.transact(fragile, committed, **options)

    def execute(self, sql, parameters=()):
        if self.writes_left is not None and sql.startswith(("INSERT", "UPDATE", "DELETE")):
            self.writes_left -= 1
            if self.writes_left < 0:
                raise PowerCut
        return self._connection.execute(sql, parameters)

    def write(self, statements):
        for statement in statements:
            self.execute(*statement)


def version(task, **spec):
    base = {
        "task": task,
        "capabilities": {"delegates": [{"contract": "main"}], "specialists": ["a", "b"], "tools": TOOLS},
        "constraints": {"maxParallel": 2, "maxDepth": 3, "deadline": "6h"},
        "success": {"checks": [{"rule": "result != 'bad'"}]},
        "failure": {"retries": 1},
        "worker": {"handler": "none", "maxPods": 4, "reuse": "Siblings"},
    }
    return Version(spec=ContractSpec.model_validate(base | spec), documents={})


class Fabric(RuleBasedStateMachine):
    def __init__(self, database):
        super().__init__()
        self.database = database
        self.loop = asyncio.new_event_loop()
        self.ids = itertools.count()
        self.now = 1_800_000_000.0
        self.open_store()
        self.history = invariants.History()

    def open_store(self):
        self.store = FragileStore(self.database.open())
        limits = operator_settings(
            limits={"mailbox": 4, "podLosses": 2}, worker={"heartbeatTimeout": "30d"}, retention={"history": "1m"}
        )
        self.kernel = Kernel(self.store, limits, lambda: self.now, lambda: f"{next(self.ids):012d}")

    def teardown(self):
        self.loop.run_until_complete(self.store.close())
        self.loop.close()

    def run(self, operation, *args):
        """After a power cut the operator restarts, and the caller tries again, as workers and the reconciler do."""
        try:
            return self.loop.run_until_complete(self.kernel.run(operation, *args))
        except PowerCut:
            self.restart()
            return self.run(operation, *args)

    def work_off_what_is_overdue(self):
        while self.rows(Process, wake_at=OVERDUE):
            self.run(timers.advance_some, NS)

    def parsed(self, document, brackets=b""):
        async def whole():
            return b"".join([chunk async for chunk in stream(self.kernel, document)])

        if document is None:
            return None
        return json.loads(brackets[:1] + self.loop.run_until_complete(whole()) + brackets[1:])

    def rows(self, kind, **filters):
        return self.run(lambda work: work.tx.find(kind, order="id", **filters))

    def one(self, kind, index, **filters):
        rows = self.rows(kind, **filters)
        return rows[index % len(rows)] if rows else None

    # Faults.

    @rule()
    def restart(self):
        self.loop.run_until_complete(self.store.close())
        self.open_store()
        self.everything_holds()

    @rule(writes=st.integers(0, 25))
    def cut_the_power_soon(self, writes):
        self.store.writes_left = writes

    @rule(index=pick, kind=st.sampled_from([failure.Lost, failure.Crashed]))
    def lose_a_pod(self, index, kind):
        if pod := self.one(Pod, index, fenced_at=None):
            self.run(attempts.pod_ended, pod.id, kind(Cause("WorkerError", "gone")))

    # Users.

    def install(self, edition):
        self.run(contracts.observe, NS, "hook", version("hook"))
        self.edit_the_contract(edition)
        for name in ROOTS:
            self.create(name)

    @rule(edition=pick)
    def edit_the_contract(self, edition):
        self.run(contracts.observe, NS, "main", version("main", **EDITIONS[edition % len(EDITIONS)]))

    @rule(index=pick, approve=st.booleans())
    def decide(self, index, approve):
        if asked := self.one(Decision, index, closed_at=None):
            name = self.one(Process, 0, id=asked.process).name
            self.run(lambda work: decisions.decide(work, NS, name, "approver", approve=approve, id=asked.id))

    @rule(name=st.sampled_from(sorted(ROOTS)))
    def create(self, name):
        spec = ProcessSpec.model_validate({"contract": "main", "input": 0} | ROOTS[name])
        self.run(processes.observe, processes.ObservedProcess(NS, name, f"uid-{next(self.ids)}", 1, spec))

    @rule(name=st.sampled_from(sorted(ROOTS)))
    def send(self, name):
        if process := self.one(Process, 0, name=name, deleted=False):
            observed = messages.ObservedMessage(id := f"m{next(self.ids)}", id, 1)
            for _ in range(2):
                self.run(messages.accept, NS, name, process.uid, [observed])
            self.history.accepted.add(id)

    @rule(index=pick)
    def withdraw(self, index):
        if request := self.one(Request, index, role=Role.MESSAGE, finished_at=None):
            self.run(messages.withdraw, request.id)
            self.history.accepted.discard(request.id)

    @rule(index=pick, change=st.sampled_from(["delete", "terminate", "suspend", "resume", "resume"]))
    def meddle(self, index, change):
        process = self.one(Process, index, deleted=False)
        if process and process.uid and change == "delete":
            self.run(processes.observe_absence, NS, process.name)
        elif process and process.uid:
            spec = process.spec.model_copy(update={"suspend": False} if change == "resume" else {change: True})
            self.run(
                processes.observe,
                processes.ObservedProcess(NS, process.name, process.uid, process.generation + 1, spec),
            )

    @rule(seconds=st.sampled_from([1, 10, 61, 600, 7200]))
    def pass_time(self, seconds):
        self.now += seconds
        self.run(lambda work: [work.touch(process) for process in work.tx.find(Process, wake_at=at_most(self.now))])
        self.run(retention.forget_deleted)
        self.run(retention.forget_unused)
        for role in (Role.MESSAGE, Role.ALARM, Role.ASK):
            self.run(retention.forget_old_requests, role, 0)

    # The reconciler, and the workers.

    @rule()
    def reconcile(self):
        for child in self.rows(Process, uid=None, deleted=False):
            self.run(
                processes.observe,
                processes.ObservedProcess(NS, child.name, f"uid-{child.id}", 1, child.spec, child_id=child.id),
            )
        for pod in self.rows(Pod):
            if pod.fenced_at is not None:
                self.run(pods.forget, pod.id)
        for pod in self.rows(Pod, uid=None, fenced_at=None):
            self.run(pods.record_creation, pod.id, "uid")
        for pod in self.rows(Pod, bound=False, process=SET, fenced_at=None):
            self.run(pods.record_rights, pod.id)
            with suppress(identity.Fenced):
                caller = identity.PodIdentity(NS, pod.name, "uid", pod.reuses)
                self.run(turns.hello, caller, protocol.Hello(reusable=True))

    @rule(index=pick)
    def make_a_tool_call(self, index):
        call = self.one(Call, index, awaits_approval=False)
        if call and self.run(tool_calls.claim, call.id):
            self.run(tool_calls.finish, call.id, tool_calls.Result(b'{"content":[]}', is_error=False))

    @initialize(seed=st.integers(0, 2**32))
    def get_going(self, seed):
        self.install(edition=seed)
        self.work(seed)

    @rule(seed=st.integers(0, 2**32))
    def work(self, seed):
        # Hypothesis prefers short lists and first choices, which would seldom build a tree or a cycle.
        dice = random.Random(f"{seed}/{next(self.ids)}")
        step_choices, endings = dice.choice([(STEPS, ENDINGS), (STEPS, ENDINGS), TANGLING])
        for _ in range(dice.randint(1, 12)):
            self.reconcile()
            if pod := self.one(Pod, index := dice.randrange(1000), fenced_at=None, bound=True):
                steps = dice.choices(step_choices, k=dice.randint(0, 3))
                with suppress(identity.Fenced):
                    self.take_a_turn(pod, index // 7, steps, dice.choice(endings), twice=dice.random() < 0.3)
                self.everything_holds()

    def take_a_turn(self, pod, index, steps, ending, twice):
        caller = identity.PodIdentity(NS, pod.name, "uid", pod.reuses)
        turn = self.parsed(self.run(turns.take, caller))
        if turn is None:
            return
        (request,) = self.rows(Request, id=self.rows(MailboxEvent, id=turn["id"])[0].request)
        finished = turn["finished"]
        for step in steps:
            children = self.rows(Process, parent_request=request.id, parent_epoch=request.epoch, role=Role.CHILD)
            call = protocol.Effects(turn=turn["id"], after=0, effects=[self.effect(step, children, index)])
            for _ in range(1 + twice):
                if (finished := self.parsed(self.run(turns.perform, caller, call), b"[]")) is None:
                    return
        if ending == "park":
            self.run(turns.park, caller, protocol.Wait(turn=turn["id"], after=len(finished), park=True))
        elif ending == "fail":
            self.run(turns.fail, caller, protocol.Fail(turn=turn["id"], reason="WorkerError", message="no"))
        elif ending != "busy":
            self.commit(caller, turn, request, finished, ending, twice)

    def effect(self, step, children, index):
        names = [child.name for child in children]
        kind, args = {
            "spawn": ("spawn", {"contract": "main"}),
            "keyed": ("spawn", {"contract": "main", "key": "k"}),
            "gather": ("gather", {"children": names[index % 2 :]}),
            "timed": ("gather", {"children": names, "timeout": 300}),
            "sleep": ("sleep", {"seconds": 100}),
            "ask": ("ask", {"specialist": "ab"[index % 2]}),
            "escalate": ("escalate", {"question": "May I?"}),
            "tool": ("tool", {"server": "kit", "tool": "free", "backgroundAfter": 5}),
            "guarded": ("tool", {"server": "kit", "tool": "guarded", "backgroundAfter": 5}),
            "kill": ("terminate", {"child": names[0] if names else ""}),
            "wake": ("wakeParent", {"after": 30}),
        }[step]
        return protocol.Effect(key=f"{kind}:{next(self.ids)}", kind=kind, args=args)

    def commit(self, caller, turn, request, finished, ending, twice):
        gathered = [effect.get("value", ()) for effect in finished if effect["key"].startswith("gather")]
        read = sorted({exit["name"] for exits in gathered for exit in exits})
        alarms = [alarm.id.partition("/")[2] for alarm in self.rows(Alarm, process=request.process)]
        call = protocol.Commit(
            turn=turn["id"],
            answer={"answer": VERDICTS[next(self.ids) % len(VERDICTS)], "bad": "bad"}.get(ending),
            read=read,
            alarms=[protocol.NewAlarm(id=f"a{next(self.ids)}", after=50)] if ending == "alarm" else [],
            cancel_alarms=alarms[:1] if ending == "cancel" else [],
        )
        self.run(turns.commit, caller, call)
        if turn["kind"] == "exit":
            self.history.consumed[turn["event"]["name"], request.epoch] += 1
        for name in read:  # awaiting an exit again reads it; only the first time consumes it
            self.history.consumed[name, request.epoch] = self.history.consumed[name, request.epoch] or 1
        if twice:
            with suppress(identity.TurnOver):
                self.run(turns.commit, caller, call)
                raise AssertionError("a turn committed twice")

    @invariant()
    def everything_holds(self):
        self.work_off_what_is_overdue()
        self.run(invariants.check, self.history)


def test_every_history_keeps_the_invariants(make_database, request):
    # Each statement is a round trip to PostgreSQL, so fewer histories fit in the same time.
    examples = int(os.environ.get("EXAMPLES", "6" if "postgres" in request.node.name else "20"))
    run_state_machine_as_test(
        seed(int(os.environ.get("SEED", "1")))(lambda: Fabric(make_database())),
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )

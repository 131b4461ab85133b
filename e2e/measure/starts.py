"""Starting and waking, beside a Job that runs `python3 -c pass` in the same image."""

import os
import time
from collections import Counter, defaultdict

from e2e.harness import Object
from e2e.measure.bench import Bench, costs, shuffled
from e2e.measure.figures import Figure, Target, figure

_READ_PODS = {"kubernetes": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}
_COLD, _WARM = Target(0.4), Target(1 / 30)
_BURST = 50


def one_at_a_time(bench: Bench) -> list[Figure]:
    ns = bench.ns
    ns.contract("cold")
    ns.contract("warm", worker={"warm": 1})
    ns.contract("rights", worker={"warm": 1}, capabilities=_READ_PODS)
    for contract in ("cold", "warm"):
        ns.process(contract, contract, "first", type="Scoped", resident=True, idleTimeout="1s").reaches("Idle")
    ours = {
        "Create → Complete, cold": ("AgentProcess", {"contract": "cold", "input": 1}, _COLD),
        "Create → Complete, warm": ("AgentProcess", {"contract": "warm", "input": 1}, _WARM),
        "Create → Complete, warm, with RBAC rules": ("AgentProcess", {"contract": "rights", "input": 1}, _WARM),
        "Message → answer at zero pods, cold": ("AgentMessage", {"process": "cold", "input": 1}, _COLD),
        "Message → answer at zero pods, warm": ("AgentMessage", {"process": "warm", "input": 1}, _WARM),
    }
    cases = ours | {"Job": ("Job", _job(), None)}
    times: dict[str, list[float]] = defaultdict(list)
    counted: dict[str, Counter[str]] = defaultdict(Counter)
    bench.await_quiet()
    for run in range(bench.runs):
        for number, work in enumerate(shuffled(cases)):
            kind, spec, _ = cases[work]
            with bench.counting(counted[work]):
                times[work].append(bench.time_to_complete(kind, {f"run-{run}-{number}": spec}))
                bench.await_quiet()
    return [
        *(figure(work, "ms", times[work], "Job", times["Job"], target) for work, (_, _, target) in ours.items()),
        *costs("A warm process and its pod's replacement", counted["Create → Complete, warm"], bench.runs),
    ]


def all_at_once(bench: Bench) -> list[Figure]:
    bench.ns.contract("cold", worker={"maxPods": _BURST}).run("first").result()
    specs = {"AgentProcess": {"contract": "cold", "input": 1}, "Job": _job()}
    times: dict[str, list[float]] = defaultdict(list)
    counted: dict[str, Counter[str]] = defaultdict(Counter)
    until_quiet: dict[str, list[float]] = defaultdict(list)
    rounds = min(bench.runs, 5)
    bench.await_quiet()
    for round in range(rounds):
        for kind in shuffled(specs):
            with bench.counting(counted[kind]):
                names = [f"run-{round}-{number}" for number in range(_BURST)]
                times[kind].append(bench.time_to_complete(kind, dict.fromkeys(names, specs[kind])) / 1000)
                completed = time.monotonic()
                bench.await_quiet()
                until_quiet[kind].append(times[kind][-1] + time.monotonic() - completed)
    work = f"{_BURST} cold processes at once"
    return [
        figure(work, "s", times["AgentProcess"], f"{_BURST} Jobs", times["Job"], Target(1)),
        figure(
            "The same, until their pods are deleted", "s", until_quiet["AgentProcess"], f"{_BURST} Jobs", times["Job"]
        ),
        *costs("A cold process", counted["AgentProcess"], rounds * _BURST),
    ]


def _job() -> Object:
    container = {
        "name": "job",
        "image": os.environ["PROCFAB_WORKER_IMAGE"],
        "command": ["python3", "-c", "pass"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    return {"template": {"spec": {"restartPolicy": "Never", "securityContext": security, "containers": [container]}}}

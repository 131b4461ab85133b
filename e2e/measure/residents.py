"""Many idle residents, beside a tenth as many."""

import random
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from e2e.harness import Api, eventually
from e2e.harness.replicas import leader_first
from e2e.measure import messages, peers
from e2e.measure.bench import API_WRITES, CPU, LONG, MEMORY, QUEUE, Bench
from e2e.measure.figures import Figure, Target, figure

_CREATORS = 6
_AFTERMATH = 12.0  # of a restart: the watches' own lists, and the first sweep
_ALL_PERIODS = 120.0  # in which every periodic job of the operator runs


@dataclass(frozen=True)
class Rest:
    restart: float
    pods: int
    writes: float
    cpu: float
    memory: float
    wake_ups: list[float]


@dataclass(frozen=True)
class Crowded:
    memory: float
    held: float
    failover: float


def at_rest(bench: Bench) -> list[Figure]:
    many = 10_000 if bench.is_full else 1000
    few = many // 10
    bench.ns.contract("resident", worker={"idleTimeout": "1s"}).verdict()
    _create(bench, range(few))
    small = _observe(bench, few, watch_for=15)
    began = time.monotonic()
    _create(bench, range(few, many))
    rate = (many - few) / (time.monotonic() - began)
    large = _observe(bench, many, watch_for=_ALL_PERIODS if bench.is_full else 15)
    who, beside = f"{many:,} idle residents", f"{few:,}"
    return [
        figure(f"{who}: pods", "", [large.pods], beside, [small.pods], Target(0, "value")),
        figure(f"{who}: API writes", "", [large.writes], beside, [small.writes], Target(0, "value")),
        figure(f"{who}: operator's memory", "MB", [large.memory], beside, [small.memory], Target(400, "value")),
        figure(f"{who}: operator's CPU", "% of a core", [large.cpu], beside, [small.cpu], Target(2, "value")),
        figure(f"{who}: restart", "s", [large.restart], beside, [small.restart], Target(12)),
        figure(f"{who}: a cold wake-up", "ms", large.wake_ups, beside, small.wake_ups, Target(1.2)),
        figure("Residents created and made Idle, a second", "", [rate]),
    ]


def crowd(bench: Bench) -> list[Figure]:
    many = 100_000 if bench.is_full else 2000
    few = many // 10
    bench.use_postgres()
    bench.ns.contract("resident", worker={"idleTimeout": "1s"}).verdict()
    client = messages.client_of(bench)
    _create(bench, range(few))
    small = _fail_over(bench, client)
    bench.release.upgrade(replicas=1)
    _create(bench, range(few, many))
    large = _fail_over(bench, client)
    who, beside = f"{many:,} idle residents", f"{few:,}"
    return [
        figure(f"{who}: a replica's memory", "MB", [large.memory], beside, [small.memory], Target(600, "value")),
        figure(
            f"{who}: slowest call beside scrapes and lists",
            "ms",
            [large.held],
            beside,
            [small.held],
            Target(100, "value"),
        ),
        figure(f"{who}: failover", "s", [large.failover], beside, [small.failover], Target(2)),
    ]


def _fail_over(bench: Bench, client: peers.Client) -> Crowded:
    (first,) = leader_first(bench.ns.api)
    held = client("held", name="resident-0", metrics=f"http://{first.address}:9090/metrics", seconds=20)
    bench.release.upgrade(replicas=2)
    leader, follower = leader_first(bench.ns.api)
    time.sleep(_AFTERMATH)
    eventually(lambda: follower.cpu_over(2) < 0.2, "the new replica to have read everything", patience=LONG)
    memory = max(each.metric(MEMORY) for each in (leader, follower))
    with leader.frozen():  # as good as dead, and no successor's start takes the machine's CPU
        began = time.monotonic()  # with no pod, whose calls the Service might still send to the frozen replica
        newcomer = bench.ns.process(f"new-{secrets.token_hex(4)}", "resident", type="Scoped", resident=True)
        newcomer.reaches("Idle")
        failover = time.monotonic() - began
    newcomer.delete()
    return Crowded(max(memory, follower.metric(MEMORY)) / 1e6, held, failover)


def _create(bench: Bench, numbers: range) -> None:
    def create(share: range) -> None:
        api, spec = Api(), {"contract": "resident", "type": "Scoped", "resident": True}
        for number in share:
            api.create("AgentProcess", f"resident-{number}", bench.ns.name, spec=spec)

    with ThreadPoolExecutor(_CREATORS) as pool:
        list(pool.map(create, (numbers[offset::_CREATORS] for offset in range(_CREATORS))))
    idle = f'procfab_processes{{contract="resident",namespace="{bench.ns.name}",phase="Idle"}} {float(numbers.stop)}'
    pause = len(numbers) / 10_000  # a scrape counts them all
    eventually(lambda: idle in bench.release.metrics() or time.sleep(pause), "all to be Idle", patience=LONG)
    _await_empty_queue(bench)


def _await_empty_queue(bench: Bench) -> None:
    eventually(lambda: not bench.counters()[QUEUE], "the operator to catch up", patience=LONG)


def _observe(bench: Bench, count: int, watch_for: float) -> Rest:
    memory_before = bench.counters()[MEMORY]
    with bench.release.stopped():
        began = time.monotonic()
    _await_empty_queue(bench)
    restart = time.monotonic() - began

    time.sleep(_AFTERMATH)
    counted: Counter[str] = Counter()
    with bench.counting(counted):
        time.sleep(watch_for)
    pods, after = len(bench.ns.list("Pod")), bench.counters()

    wake_ups = []
    for number in random.sample(range(count), bench.runs):
        message = {f"wake-{count}-{number}": {"process": f"resident-{number}", "input": 1}}
        wake_ups.append(bench.time_to_complete("AgentMessage", message))
        bench.await_quiet()
    return Rest(
        restart=restart,
        pods=pods,
        writes=after[API_WRITES],  # since the restart
        cpu=100 * counted[CPU] / watch_for,
        memory=max(memory_before, after[MEMORY]) / 1e6,
        wake_ups=wake_ups,
    )

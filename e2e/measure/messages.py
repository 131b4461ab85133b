"""Durable messages over HTTP to residents that are awake."""

from collections import Counter, defaultdict

from e2e.harness import eventually
from e2e.harness.callers import Application
from e2e.harness.database import SERVER, Database
from e2e.harness.release import NAMESPACE
from e2e.harness.replicas import leader_first
from e2e.measure import peers
from e2e.measure.bench import CPU, Bench, costs, shuffled
from e2e.measure.figures import Figure, Target, figure

_COUNTER = """
    async def on_input(ctx, input):
        ctx.state["count"] = ctx.state.get("count", 0) + input
        return ctx.state["count"]
"""
_RESIDENTS, _EACH, _WARM_UP = 20, 50, 5
_IN_A_RUN = _RESIDENTS * (_EACH + _WARM_UP)
_RESIDENTS_OF_REPLICAS = 48  # a replica that has used its quota stands still for 75 ms, and so do its callers
_UNTIL_SPREAD = 16  # the operator has then ended each worker's connection once

Rates = dict[str, list[float]]


def on_sqlite(bench: Bench) -> list[Figure]:
    names = _awake(bench, _RESIDENTS)
    restate, service = peers.start_restate(bench.ns)
    client = client_of(bench, temporal=peers.start_temporal(bench.ns), restate=restate)
    client("call", method="POST", url=f"http://{restate}:9070/deployments", body={"uri": service})
    times = client("latency", name=names[0], count=200)
    rates, cost = _rates(bench, client, names, "temporal", "restate")
    work = f"Messages a second over {_RESIDENTS} residents"
    return [
        figure("HTTP message → answer, awake", "ms", times["fabric"], "Temporal", times["temporal"], Target(1)),
        figure(work, "", rates["fabric"], "Temporal", rates["temporal"], Target(1, is_floor=True)),
        figure("The same", "", rates["fabric"], "Restate", rates["restate"], Target(0.9, is_floor=True)),
        *costs("A message to a busy resident", cost, bench.runs * _IN_A_RUN),
    ]


def on_postgresql(bench: Bench) -> list[Figure]:
    bench.use_postgres()
    with Database(bench.ns.api) as theirs:
        names = _awake(bench, _RESIDENTS)
        rates, cost = _rates(bench, client_of(bench, dbos=peers.start_dbos(bench.ns, theirs.url)), names, "dbos")
    return [
        figure("Messages a second on PostgreSQL", "", rates["fabric"], "DBOS", rates["dbos"], Target(1, is_floor=True)),
        figure("A message on PostgreSQL: operator's CPU", "ms", [cost[CPU] * 1000 / (bench.runs * _IN_A_RUN)]),
    ]


def at_a_distance(bench: Bench) -> list[Figure]:
    proxy = peers.start_distance(bench.beside(), SERVER)
    rates: dict[float, list[float]] = {0: [], 0.001: []}
    round_trips = []
    bench.use_postgres(host=proxy)
    names, client = _awake(bench, _RESIDENTS), client_of(bench)
    for _ in range(bench.runs):
        for delay in shuffled(rates):
            client("call", method="PUT", url=f"http://{proxy}:8000/{delay}")
            rates[delay].append(client("rate", kind="fabric", names=names, each=_EACH))
            round_trips.append(client("call", method="PUT", url=f"http://{proxy}:8000/0") / _IN_A_RUN)
    work = "Messages a second, with PostgreSQL 1 ms away"
    return [
        figure(work, "", rates[0.001], "with no delay", rates[0], Target(0.8, is_floor=True)),
        figure("Round trips to PostgreSQL for a message", "", round_trips, target=Target(10, "value")),
    ]


def on_replicas(bench: Bench) -> list[Figure]:
    rates: dict[int, list[float]] = defaultdict(list)
    bench.use_postgres()
    names, client = _awake(bench, _RESIDENTS_OF_REPLICAS), client_of(bench)
    for count in (1, 2, 3, 1):  # one on both sides, in case the machine's speed drifts
        bench.release.upgrade(replicas=count, resources={"limits": {"cpu": "250m"}})
        leader_first(bench.ns.api)
        client("rate_over", names=names, seconds=_UNTIL_SPREAD)
        rates[count] += [client("rate_over", names=names, seconds=10) for _ in range(max(bench.runs // 4, 1))]
    work = "Messages a second on {} replicas of a quarter of a core"
    return [
        figure(work.format(count), "", rates[count], "on 1", rates[1], Target(floor, is_floor=True))
        for count, floor in ((2, 1.7), (3, 2.3))
    ]


def _rates(bench: Bench, client: peers.Client, names: list[str], *others: str) -> tuple[Rates, Counter[str]]:
    """Of each side, and what ours cost."""
    rates: Rates = defaultdict(list)
    counted: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(bench.runs):
        for kind in shuffled(("fabric", *others)):
            with bench.counting(counted[kind]):
                rates[kind].append(client("rate", kind=kind, names=names, each=_EACH))
    return rates, counted["fabric"]


def with_history(bench: Bench) -> list[Figure]:
    young, old = _awake(bench, 2)
    early, late = client_of(bench)("history", young=young, old=old, ages=[100, 10_000], count=100)
    return [figure("A resident's 10,000th request", "ms", late, "its 100th", early, Target(1.2))]


def _awake(bench: Bench, count: int) -> list[str]:
    contract = bench.ns.contract("counter", _COUNTER, worker={"idleTimeout": "1h", "maxPods": count})
    residents = [contract.resident(0, name=f"counter-{number}") for number in range(count)]
    for resident in residents:
        eventually(lambda: "result" in resident.status, f"{resident} to answer")  # noqa: B023
    return [resident.name for resident in residents]


def client_of(bench: Bench, **settings: str) -> peers.Client:
    address = f"procfab.{NAMESPACE}.svc:8080"
    token = Application(bench.ns, address, "runner").token
    return peers.Client(bench.ns, url=f"http://{address}/v1/namespaces/{bench.ns.name}/", token=token, **settings)

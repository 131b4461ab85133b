"""Durable messages over HTTP to residents that are awake."""

from collections import Counter, defaultdict

from e2e.harness import eventually
from e2e.harness.callers import Application
from e2e.harness.release import NAMESPACE
from e2e.measure import peers
from e2e.measure.bench import Bench, costs, shuffled
from e2e.measure.figures import Figure, Target, figure

_COUNTER = """
    async def on_input(ctx, input):
        ctx.state["count"] = ctx.state.get("count", 0) + input
        return ctx.state["count"]
"""
_RESIDENTS, _EACH, _WARM_UP = 20, 50, 5


def beside_temporal(bench: Bench) -> list[Figure]:
    names = _awake(bench, _RESIDENTS)
    client = _client(bench, temporal=peers.start_temporal(bench.ns))
    times = client("latency", name=names[0], count=200)
    rates: dict[str, list[float]] = defaultdict(list)
    counted: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(bench.runs):
        for kind in shuffled(times):
            with bench.counting(counted[kind]):
                rates[kind].append(client("rate", kind=kind, names=names, each=_EACH))
    work = f"Messages a second over {_RESIDENTS} residents"
    return [
        figure("HTTP message → answer, awake", "ms", times["fabric"], "Temporal", times["temporal"], Target(1)),
        figure(work, "", rates["fabric"], "Temporal", rates["temporal"], Target(1, is_floor=True)),
        *costs("A message to a busy resident", counted["fabric"], bench.runs * _RESIDENTS * (_EACH + _WARM_UP)),
    ]


def with_history(bench: Bench) -> list[Figure]:
    young, old = _awake(bench, 2)
    early, late = _client(bench)("history", young=young, old=old, ages=[100, 10_000], count=100)
    return [figure("A resident's 10,000th request", "ms", late, "its 100th", early, Target(1.2))]


def _awake(bench: Bench, count: int) -> list[str]:
    contract = bench.ns.contract("counter", _COUNTER, worker={"idleTimeout": "1h", "maxPods": count})
    residents = [contract.resident(0, name=f"counter-{number}") for number in range(count)]
    for resident in residents:
        eventually(lambda: "result" in resident.status, f"{resident} to answer")  # noqa: B023
    return [resident.name for resident in residents]


def _client(bench: Bench, **settings: str) -> peers.Client:
    address = f"procfab.{NAMESPACE}.svc:8080"
    token = Application(bench.ns, address, "runner").token
    return peers.Client(bench.ns, url=f"http://{address}/v1/namespaces/{bench.ns.name}/", token=token, **settings)

"""Wide fan-outs. Each is checked for its sum, and for a parent that holds no pod while it waits."""

import argparse
import secrets
import time

from e2e.harness import Api, Namespace, Object
from e2e.harness.resources import FINAL
from e2e.measure.bench import Bench
from e2e.measure.figures import Figure, Target, figure

SQUARE = """
    async def on_input(ctx, input):
        return input * input
"""
PARENT = """
    async def on_input(ctx, input):
        children = [await ctx.spawn("square", number) for number in range(input)]
        exits = await ctx.gather(children)
        return {"sum": sum(e.result for e in exits if e.ok), "failed": [e.message for e in exits if not e.ok][:5]}
"""
_OUTLASTS_ITS_POD = 50  # a narrower one may be over before the parent's first pod has gone


def growth(bench: Bench) -> list[Figure]:
    wide = 1000 if bench.is_full else 100
    narrow = wide // 10
    declare(bench.ns)
    times: dict[int, list[float]] = {narrow: [], wide: []}
    for width in (narrow, wide, narrow):  # on both sides, in case the machine's speed drifts
        times[width].append(_fan_out(bench.ns, width))
        bench.await_quiet()
    declare(ns := bench.beside(), "Siblings")
    reusing, work = [_fan_out(ns, wide)], f"A {wide:,}-way fan-out"
    tenth = Target(0.1) if bench.is_full else None  # a narrow one is mostly the start of its 20 pods
    return [
        figure(work, "s", times[wide], f"a {narrow}-way", times[narrow], Target(12)),
        figure(f"{work} with `reuse`", "s", reusing, "without", times[wide], tenth),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=500, help="children (default: %(default)s)")
    parser.add_argument("--reuse", choices=("None", "Siblings"), default="None", help="(default: %(default)s)")
    options = parser.parse_args()
    with Namespace(Api(), prefix="fanout") as ns:
        declare(ns, options.reuse)
        _fan_out(ns, options.width)


def declare(ns: Namespace, reuse: str = "None") -> None:
    ns.contract("square", SQUARE, worker={"reuse": reuse})
    ns.contract("parent", PARENT, delegates=("square",), worker={"idleTimeout": "1s"}).verdict()


def _fan_out(ns: Namespace, width: int) -> float:
    began = told = time.monotonic()
    parent = ns.process(f"parent-{secrets.token_hex(4)}", "parent", width)
    without_pod = []
    while (status := parent.status).get("phase") not in FINAL:
        now, has_pod = time.monotonic(), bool(parent.pods())
        if status.get("phase") == "Hibernating" and not has_pod:
            without_pod.append(now)
        if now - told > 10:
            told = now
            print(f"{now - began:4.0f} s  {_describe(status)}, {'a' if has_pod else 'no'} pod", flush=True)
        time.sleep(0.25)
    elapsed = time.monotonic() - began

    expected = {"sum": sum(number * number for number in range(width)), "failed": []}
    assert status.get("result") == expected, f"the fan-out ended with {status}"
    peak = ns.pod_history.peak(contract="square")
    print(f"{width} children in {elapsed:.0f} s ({width / elapsed:.1f} a second), on at most {peak} pods at once.")
    if width >= _OUTLASTS_ITS_POD:
        # One pod spawns and a second gathers. A third would mean that it woke while it had nothing to do.
        pods = len(ns.pod_history.names(process=parent.name))
        assert without_pod and pods == 2, f"the parent did not wait without a pod; it had {pods} in all"
        print(f"The sum is right, and the parent had no pod for {without_pod[-1] - without_pod[0]:.0f} s.")
    return elapsed


def _describe(status: Object) -> str:
    children = ", ".join(f"{count} {state}" for state, count in status.get("children", {}).items())
    return f"children: {children or 'none'}; parent: {status.get('phase', 'new')}"


if __name__ == "__main__":
    main()

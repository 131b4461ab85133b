"""Runs each workload at a tenth of its size, at full size, and with the operator killed in its midst."""

import argparse
import random
import statistics
import sys

from e2e.harness import Api
from e2e.stress.catalogue import WORKLOADS
from e2e.stress.run import Measured, Stage

PASSES = ("tenth", "full", "killed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make stress ARGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--passes", nargs="+", choices=PASSES, default=PASSES)
    parser.add_argument("--seed", type=int, default=1, help="chooses the moment of each kill")
    options = parser.parse_args()
    dice, missed = random.Random(options.seed), False
    print("| Workload | Pass | Seconds | MiB before | Peak MiB | Median ms | p99 ms | Worst ms | CPU stolen | Missed |")
    print("|---" * 10 + "|")
    with Stage(Api()) as stage:
        for name in options.only:
            runs: dict[str, Measured] = {}
            for which in options.passes:
                if which == "tenth":
                    stage.refresh()
                kill_after = dice.uniform(0, 2) if which == "killed" else None
                runs[which] = run = stage.run(name, 0.1 if which == "tenth" else 1, kill_after=kill_after)
                misses = run.faults + ([] if which == "killed" else run.harm)
                if which == "full" and (tenth := runs.get("tenth")):
                    misses += run.outgrows(tenth)
                waits = " | ".join(
                    f"{1000 * wait:.0f}" for wait in (statistics.median(run.waits), run.p99, run.waits[-1])
                )
                figures = f"{run.seconds:.0f} | {run.mib_before:.0f} | {run.mib:.0f} | {waits} | {run.stolen:.0%}"
                print(f"| {name} | {which} | {figures} | {'; '.join(misses)} |", flush=True)
                missed |= bool(misses)
    sys.exit(missed)


main()

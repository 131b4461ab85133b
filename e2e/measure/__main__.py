"""Measures Process Fabric beside its peers on the development cluster. It fails if a target is missed."""

import argparse
import sys
import time

from e2e.harness import ROOT, Api
from e2e.measure import consoles, fanout, figures, files, footprint, gateway, messages, report, residents, starts
from e2e.measure.bench import Bench

ROWS = {
    "start": starts.one_at_a_time,
    "burst": starts.all_at_once,
    "messages": messages.on_sqlite,
    "postgres": messages.on_postgresql,
    "distance": messages.at_a_distance,
    "replicas": messages.on_replicas,
    "gateway": gateway.beside_peers,
    "history": messages.with_history,
    "agent": footprint.of_idle_agent,
    "fanout": fanout.growth,
    "consoles": consoles.watching,
    "files": files.there_and_back,
    "residents": residents.at_rest,
    "crowd": residents.crowd,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--runs", type=int, default=7, help="of each start, wake-up and rate (default: %(default)s)")
    parser.add_argument(
        "--full",
        action="store_true",
        help="1,000 or 2,000 children, a file of 1 GiB and 100,000 residents, not a tenth or less",
    )
    parser.add_argument("--publish", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {', '.join(sorted(unknown))}; choose from {', '.join(ROWS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    path = report.RESULTS if options.publish else ROOT / ".dev/bench.json"
    results, measured = figures.load(path), []
    for row in options.rows or ROWS:
        began = time.monotonic()
        with Bench(Api(), options.runs, is_full=options.full) as bench:
            results[row] = ROWS[row](bench)
            figures.save(path, results)
        measured += results[row]
        print(f"\n## {row}, in {time.monotonic() - began:.0f} s\n\n{report.tables(results[row])}", flush=True)
    if options.publish:
        report.publish([figure for row in ROWS for figure in results.get(row, ())])
    if missed := [figure.work for figure in measured if figure.is_missed]:
        sys.exit(f"\nmissed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()

"""Works the development cluster under faults, and fails if what clients were told differs from what happened."""

import argparse
import sys
import time
from pathlib import Path

from e2e.chaos import report
from e2e.chaos.ledger import FILE, Record
from e2e.chaos.plan import SIZES
from e2e.chaos.run import run
from e2e.harness import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the faults and the inputs (default: %(default)s)")
    parser.add_argument("--size", choices=SIZES, default="full", help="`once` has each outage once (default: full)")
    parser.add_argument("--only", choices=[plan.arrangement for plan in SIZES["full"]], help="one arrangement")
    parser.add_argument("--check", type=Path, metavar="FOLDER", help="check an earlier run again, with no cluster")
    parser.add_argument("--publish", action="store_true", help="put the figures in docs/faults.md")
    options = parser.parse_args()
    plans = [plan for plan in SIZES[options.size] if options.only in (None, plan.arrangement)]
    if not plans:
        parser.error(f"--size {options.size} has no {options.only} arrangement")

    folder = options.check or ROOT / ".dev/chaos" / time.strftime("%Y%m%d-%H%M%S")
    records = []
    for plan in plans:
        place = folder / plan.arrangement
        if not options.check:
            print(f"## {plan.arrangement}, recorded in {place}", flush=True)
            records.append(run(plan, options.seed, place))
        elif (place / FILE).exists():
            records.append(Record.read(place))
    if not records or any("logs" not in record.evidence for record in records):
        sys.exit(f"{folder} does not hold a run that came to its end; give one of the folders in .dev/chaos")

    print(f"\n{report.tables(records)}")
    if options.publish:
        report.publish(records)
    if findings := [line for record in records for line in report.findings(record)]:
        sys.exit("\n" + "\n".join(findings))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("interrupted; the cluster has been put back", file=sys.stderr)
        sys.exit(130)

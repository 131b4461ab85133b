"""Runs in the operator's container. For each line that it reads, it prints the peak memory since the last, in KiB.

That is the operator's peak plus its helpers'. A slow validator lives for one job, so helpers are watched throughout.
"""

import os
import re
import select
import sys
from contextlib import suppress
from pathlib import Path


def peaks(*, then_reset: bool) -> tuple[int, int]:
    operator = helpers = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            command = (process / "cmdline").read_bytes()
            found = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
            if found and b"procfab" in command and int(process.name) != os.getpid():
                if b"procfab.validator" in command:
                    helpers += int(found[1])
                else:
                    operator = max(operator, int(found[1]))  # a helper that is about to start looks like it
                if then_reset:
                    (process / "clear_refs").write_text("5")
    return operator, helpers


def main() -> None:
    most = 0
    while True:
        is_asked = bool(select.select([sys.stdin], [], [], 0.1)[0])
        if is_asked and not sys.stdin.readline():
            return
        operator, helpers = peaks(then_reset=is_asked)
        most = max(most, helpers)
        if is_asked:
            assert operator, "the operator's process was not found"
            print(operator + most, flush=True)
            most = 0


if __name__ == "__main__":
    main()

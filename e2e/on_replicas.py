"""Runs the command that it is given while the release is two replicas on a fresh PostgreSQL database."""

import subprocess
import sys

from e2e.harness import Api, on_postgres
from e2e.harness.replicas import leader_first

if __name__ == "__main__":
    with on_postgres(api := Api(), replicas=2):
        leader_first(api)
        sys.exit(subprocess.call(sys.argv[1:]))

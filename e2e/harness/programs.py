"""Runs kubectl and helm against the development cluster, and never against another."""

import os
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KUBECONFIG = ROOT / ".dev/kubeconfig"
ENVIRONMENT = os.environ | {"KUBECONFIG": str(KUBECONFIG), "PATH": f"{ROOT}/.dev/tools/bin:{os.environ['PATH']}"}


def run(*command: str | Path, stdin: str = "") -> str:
    # A caller that has put off Ctrl-C wants its programs to finish too.
    apart = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    done = subprocess.run(
        command, input=stdin, env=ENVIRONMENT, cwd=ROOT, capture_output=True, text=True, start_new_session=apart
    )
    assert done.returncode == 0, f"{' '.join(map(str, command))} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def kubectl(*arguments: str | Path, stdin: str = "") -> str:
    return run("kubectl", *arguments, stdin=stdin)

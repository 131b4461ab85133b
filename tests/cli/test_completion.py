"""Completion in each real shell, set up as the manual says. `make unit` installs zsh and fish."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

SHELLS = Path(__file__).resolve().parents[2] / ".dev/shells/bin"


@pytest.fixture
def env(tmp_path):
    return {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:{SHELLS}", "HOME": tmp_path, "TERM": "dumb"}


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc -i", "source <(procfab completion bash)"),
        ("zsh -f -i", "autoload compinit; compinit -u; source <(procfab completion zsh)"),
    ],
)
def test_a_tab_completes_a_command(env, shell, setup):
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)

    def type_and_await(keys, wanted):
        os.write(terminal, keys.encode())
        shown = b""
        while wanted.encode() not in shown:
            shown += os.read(terminal, 4096)
        return shown.decode()

    with subprocess.Popen(shell.split(), env=env, start_new_session=True, **streams) as running:
        try:
            type_and_await(f"{setup}; PS1=$((6 * 7))ready\n", "42ready")
            assert "Usage: procfab journal" in type_and_await("procfab jou\t--help\n", "[OPTIONS]")
        finally:
            running.kill()
            os.close(terminal)
            os.close(its_end)


def test_fish_completes_commands_and_choices(env):
    script = "procfab completion fish | source; complete -C 'procfab jou'; complete -C 'procfab ps --phase Hib'"

    offered = subprocess.check_output(["fish", "--no-config", "-c", script], env=env, text=True)

    assert [line.split("\t")[0].lower() for line in offered.splitlines()] == ["journal", "hibernating"]

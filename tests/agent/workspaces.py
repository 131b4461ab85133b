"""A repository, and for each pod a /workspace and a real shell server."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from procfab_worker.workspace.sites import Local, Remote

SERVE = """
import socket, sys
from procfab_worker.workspace.server import serve
serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
"""
# Stands in for the network: git takes https://git.test/ from a folder.
URL = "https://git.test/shop.git"
NO_SECRETS = {"env": [], "files": []}


class Origin:
    def __init__(self, folder, monkeypatch):
        self.folder = folder / "origin/shop.git"
        self.folder.mkdir(parents=True)
        (config := folder / "gitconfig").write_text(
            f'[url "file://{folder}/origin/"]\ninsteadOf = https://git.test/\n[user]\nname = a\nemail = a@example.com\n'
        )
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        return subprocess.run(
            ["git", *words], cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-qm", "change")
        return self.git("rev-parse", "HEAD")


class Pods:
    """`roots` has each pod's /workspace."""

    def __init__(self, world, folder):
        self.has_shell, self.is_durable, self.roots = True, False, []
        self._folder, self._servers, others = folder, [], world.surroundings
        world.surroundings = lambda pod: others(pod) | {"site": self._site()}

    def close(self):
        for server in self._servers:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()

    def _site(self):
        self.roots.append(root := self._folder / f"workspace-{0 if self.is_durable else len(self.roots)}")
        root.mkdir(exist_ok=True)
        if not self.has_shell:
            return Local(str(root))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-c", SERVE, str(listener.fileno()), root]
            self._servers.append(subprocess.Popen(command, pass_fds=[listener.fileno()], start_new_session=True))
            return Remote(f"127.0.0.1:{listener.getsockname()[1]}")

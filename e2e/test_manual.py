"""The manual, followed to the letter."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from e2e.harness import ROOT, Endpoint, kubectl
from e2e.harness.programs import ENVIRONMENT, KUBECONFIG
from e2e.harness.waiting import PATIENCE
from tests.support.manual import blocks


@pytest.mark.slow
def test_getting_started_goes_as_it_says(ns, tmp_path):
    """Its `sh` blocks install things, which `make e2e` has done. The rest is run, in a namespace of its own."""
    assert Endpoint(ns, "local").exists(), "no local model is served; run `make local-model`"
    namespace = f"{ns.name}-tutorial"
    ns.cleanup.callback(kubectl, "delete", "namespace", namespace, "--ignore-not-found", "--wait=false")
    kubeconfig = shutil.copy(KUBECONFIG, tmp_path)
    environment = ENVIRONMENT | {"KUBECONFIG": kubeconfig, "PATH": f"{os.environ['PATH']}:{ENVIRONMENT['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    for block in blocks(ROOT / "docs/getting-started.md"):
        if block.file:
            (tmp_path / block.file).write_text(block.text)
        for command, promised in block._replace(text=block.text.replace("tutorial", namespace)).session:
            done = subprocess.run(
                ["bash", "-c", command], cwd=tmp_path, env=environment, text=True, timeout=2 * PATIENCE, **streams
            )
            assert done.returncode == command.endswith("# exits 1"), f"{command}\n{done.stdout}"
            assert ends_with(done.stdout, promised), f"{command}\n{done.stdout}"


def ends_with(output, promised):
    """Progress may come first. Columns are as wide as what they hold."""
    lines = output.splitlines()[-len(promised) :] if promised else []
    patterns = [".+".join(map(re.escape, " ".join(line.split()).split("…"))) for line in promised]
    return len(lines) == len(patterns) and all(map(re.fullmatch, patterns, (" ".join(line.split()) for line in lines)))


def test_the_api_server_takes_every_manifest(ns):
    objects = [each for block in blocks() if block.is_manifest for each in yaml.safe_load_all(block.text)]
    for each in objects:
        each["metadata"].pop("namespace", None)

    taken = ns.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=yaml.safe_dump_all(objects))

    assert len(taken.splitlines()) == len(objects) > 0

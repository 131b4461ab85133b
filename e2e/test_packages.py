"""What a release is made of, installed outside the checkout."""

import shutil

import pytest

from e2e.harness import ROOT
from e2e.harness.callers import Cli
from e2e.harness.programs import run

UV = ("env", "UV_SYSTEM_CERTS=1", "uv", "--quiet")


def install(folder, *requirements):
    run(*UV, "venv", "--no-project", "--python", ">=3.11", folder)
    run(*UV, "pip", "install", "--python", folder, "--constraint", "constraints.txt", *requirements)
    return folder / "bin"


def from_wheels(tmp_path):
    run("packaging/build", tmp_path / "dist")
    (chart,) = (tmp_path / "dist").glob("procfab-*.tgz")
    assert "kind: Deployment" in run("helm", "template", chart)
    programs = install(tmp_path / "venv", *(tmp_path / "dist").glob("*.whl"))
    run(
        programs / "python",
        "-I",
        "-c",
        "import procfab_worker.testing, procfab.store.schema as s; assert s.migrations()",
    )
    return programs


def from_git(tmp_path):
    """From a repository of the files as they are now, since the checkout may have edits or no history."""
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "operator", repository / "operator", ignore=shutil.ignore_patterns("__pycache__"))
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--message=Add the package"]):
        run(*git, *command)
    return install(tmp_path / "venv", f"procfab @ git+{repository.as_uri()}#subdirectory=operator")


@pytest.mark.parametrize("installed", [from_wheels, from_git])
@pytest.mark.slow
def test_the_installed_cli_lints_and_runs_a_contract(ns, tmp_path, installed):
    ns.contract("echo")

    cli = Cli(ns, program=("env", "-C", tmp_path, installed(tmp_path) / "procfab"))

    assert cli("run", "echo", "hello").stdout == "hello\n"
    assert "Faults: 0" in cli("lint", ROOT / "examples").stderr

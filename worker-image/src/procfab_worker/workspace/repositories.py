"""Checking repositories out, and carrying their edits to another pod."""

import base64
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from procfab_worker.errors import Invalid

GIT_SECONDS = 600
MAX_EDITS_BYTES = 4 * 2**20

_BASE = "refs/procfab/base"
_STALLED = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60")
_REMEDIES = {
    r"could not read Username|Authentication failed": "give a valid token as a secret with env {variable}",
    r"find remote ref|not our ref|unadvertised": "ref must be a branch, a tag or a commit's whole hash",
    r"repository '.*' not found": "check the url, and that {variable} may read it",
    r"CONNECT|error: 403": "check the token, and that capabilities.hosts grants its host and any that it redirects to",
    r"resolve host|Failed to connect|timed out": "check the url, and capabilities.hosts or capabilities.egress",
}


def check_out(root: Path, url: str, ref: str | None, path: str, direct: bool) -> None:
    """A folder that is there already is left alone: no program of its `.git` may run beside the pod's token."""
    target, partial = root / path, root / ".checkout"
    if os.path.lexists(target):
        return
    try:
        if target.parent.resolve() != root.resolve() / Path(path).parent:
            raise Invalid("a link is in the way")
        if partial.exists():
            shutil.rmtree(partial)
        partial.mkdir()
        _git(partial, "init", "--quiet", "--template=")
        _git(partial, "remote", "add", "--", "origin", url)
        _configure(partial, url, direct)
        _move_to(partial, ref or "HEAD")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.rename(target)
    except (Invalid, OSError) as error:
        found = next((f"; {remedy}" for sign, remedy in _REMEDIES.items() if re.search(sign, str(error))), "")
        remedy = found.format(variable=f"GIT_TOKEN or {_variable('GIT_TOKEN', url)}")
        raise Invalid(
            f'repository {url} cannot be checked out at {ref or "HEAD"} in "{path}": {error}{remedy}'
        ) from None


def _configure(folder: Path, url: str, direct: bool) -> None:
    """The helper names a variable and holds no token, and git asks it only about this host."""
    token, user = (
        next((each for each in (_variable(name, url), name) if each in os.environ), name)
        for name in ("GIT_TOKEN", "GIT_USERNAME")
    )
    origin = "://".join(urlsplit(url)[:2])
    if token in os.environ:
        answer = rf'printf "username=%s\npassword=%s\n" "${{{user}:-x-access-token}}" "${token}"'
        _git(folder, "config", f"credential.{origin}.helper", f'!f() {{ test "$1" != get || {answer}; }}; f')
    if direct:  # `egress` grants it, so the proxy would refuse
        _git(folder, "config", f"http.{origin}.proxy", "")


def _variable(name: str, url: str) -> str:
    return f"{name}_{re.sub('[^A-Z0-9]', '_', (urlsplit(url).hostname or '').upper())}"


def _move_to(folder: Path, ref: str) -> None:
    _git(folder, *_STALLED, "fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", ref)
    _git(folder, "checkout", "--quiet", "--detach", "FETCH_HEAD")
    _git(folder, "update-ref", _BASE, "HEAD")


def edits_of(folder: Path) -> dict[str, str] | None:
    """How its files differ from what was checked out, less those that git ignores. None if they do not."""
    changed = _git(folder, "ls-files", "-z", "--modified", "--others", "--exclude-standard").split(b"\0")
    paths = (folder / os.fsdecode(name) for name in changed if name)
    if sum(path.lstat().st_size for path in paths if os.path.lexists(path)) > 4 * MAX_EDITS_BYTES:
        raise Invalid("the changed files are too large")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        index = {"GIT_INDEX_FILE": str(shutil.copy2(folder / ".git/index", scratch))}
        _git(folder, "add", "--all", env=index)
        _git(folder, "diff-index", "--cached", "--binary", _BASE, env=index, output=output)
        output.seek(0)
        if len(patch := output.read(MAX_EDITS_BYTES + 1)) > MAX_EDITS_BYTES:
            raise Invalid("the patch is too large")
    return {"commit": _base(folder), "patch": base64.b64encode(patch).decode()} if patch else None


def restore(folder: Path, edits: dict[str, str]) -> None:
    if (found := edits_of(folder)) == edits:
        return
    if found:
        raise Invalid("it has other edits")
    if _base(folder) != edits["commit"]:  # the branch has moved since
        _move_to(folder, edits["commit"])
    _git(folder, "apply", "--whitespace=nowarn", input=base64.b64decode(edits["patch"]))


def _base(folder: Path) -> str:
    return _git(folder, "rev-parse", _BASE).decode().strip()


def _git(folder: Path, *words: str, env: dict[str, str] | None = None, input: bytes = b"", output: Any = None) -> bytes:
    own = {"GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(folder.parent), "LC_ALL": "C"}
    stdout: IO[bytes] | int = output or subprocess.PIPE
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *words],
            env=os.environ | own | (env or {}),
            input=input,
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=GIT_SECONDS,
        )
    except FileNotFoundError:
        raise Invalid("git is not installed; add it to worker.image") from None
    except subprocess.TimeoutExpired:
        raise Invalid(f"git did not finish within {GIT_SECONDS} s") from None
    if done.returncode:
        raise Invalid(" ".join(done.stderr[-1000:].decode(errors="replace").split()))
    return done.stdout or b""

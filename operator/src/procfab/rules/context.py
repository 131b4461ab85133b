"""What can be wrong with a contract's repositories and skills, and what its runtime is told of them."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from procfab.model.context import Repository
from procfab.model.contract import ContractSpec, Version
from procfab.model.fields import Object
from procfab.rules import hosts


def repository_fault(spec: ContractSpec) -> str | None:
    for one, other in permutations(spec.context.repositories, 2):
        if PurePosixPath(one.path).is_relative_to(other.path):
            return f'the path "{one.path}" is within "{other.path}"; give each repository a folder of its own'
    return None


def skill_fault(spec: ContractSpec) -> str | None:
    for path in (PurePosixPath(skill.path) for skill in spec.context.skills if skill.path):
        checkouts = (PurePosixPath(each.path) for each in spec.context.repositories)
        is_checked_out = any(path.is_relative_to(each) or each == path / each.name for each in checkouts)
        if ".." in path.parts or not (path.is_absolute() or is_checked_out):
            return f'the path "{path}" is in none of context.repositories; start it with the path of one, or with /'
    return None


def out_of_reach(spec: ContractSpec) -> Iterator[tuple[int, str]]:
    """Each repository that the workers' NetworkPolicy would cut off. No name can be compared with an egress rule."""
    for number, repository in enumerate(spec.context.repositories):
        if not (spec.capabilities.egress or _is_named(spec, repository)):
            remedy = f'add "{urlsplit(repository.url).netloc}" to capabilities.hosts, or a rule to capabilities.egress'
            yield number, f"its worker may not reach the repository {repository.url}; {remedy}"


def plan(version: Version) -> Object:
    """The `workspace` of `hello`."""
    spec = version.spec
    return {
        "shell": spec.capabilities.shell,
        "isDurable": spec.worker.workspace is not None,
        "repositories": [
            {"url": each.url, "ref": each.ref, "path": each.path}
            | {"direct": bool(spec.capabilities.hosts) and not _is_named(spec, each)}
            for each in spec.context.repositories
        ],
        "skills": [
            skill.wire() | ({"files": version.skills[skill.config_map]} if skill.config_map else {})
            for skill in spec.context.skills
        ],
    }


def _is_named(spec: ContractSpec, repository: Repository) -> bool:
    url = urlsplit(repository.url)
    name, _, port = url.netloc.partition(":")
    wanted = hosts.Destination(name, int(port or (443 if url.scheme == "https" else 80)))
    return hosts.admits(spec.capabilities.hosts, wanted)

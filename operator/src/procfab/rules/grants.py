"""The models and tools that a contract grants."""

import difflib
import fnmatch
import re
from collections.abc import Callable

from procfab.model.catalogue import Listing, ModelEndpointSpec
from procfab.model.contract import ContractSpec
from procfab.model.fields import Json
from procfab.model.kinds import MODEL_ENDPOINT, TOOL_SERVER, Kind
from procfab.model.reasons import Cause, Reason
from procfab.model.values import printable

_WILDCARDS = frozenset("*?[")
_MAX_GLOB_CHARS = 4096  # they are compiled and matched on the event loop
_COMPARED_CHARS = 64


def may_call(spec: ContractSpec, server: str, tool: str) -> bool:
    """At once, or with a person's approval."""
    grants = [grant for grant in spec.capabilities.tools if grant.server == server]
    return any(_matches(tool, glob) for grant in grants for glob in (*grant.allow, *grant.approve))


def needs_approval(spec: ContractSpec, server: str, tool: str) -> bool:
    grants = [grant for grant in spec.capabilities.tools if grant.server == server]
    return any(_matches(tool, glob) for grant in grants for glob in grant.approve)


def glob_fault(spec: ContractSpec) -> str | None:
    globs = (glob for grant in spec.capabilities.tools for glob in (*grant.allow, *grant.approve))
    size = sum(len(glob) for glob in globs if not _WILDCARDS.isdisjoint(glob))
    if size > _MAX_GLOB_CHARS:
        return f"its globs with wildcards come to {size:,} characters; the limit is {_MAX_GLOB_CHARS:,}, so use fewer"
    return None


def _matches(tool: str, glob: str) -> bool:
    return tool == glob if _WILDCARDS.isdisjoint(glob) else fnmatch.fnmatchcase(tool, glob)


def all_tools(status: Json) -> list[str] | None:
    """The names in a ToolServer's status, if it has them all."""
    names = status.get("tools") if isinstance(status, dict) else None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return None
    return names if status.get("toolCount", len(names)) == len(names) else None


def unmatched(
    spec: ContractSpec, tools_of: Callable[[str], list[str] | None], most: int | None = None
) -> list[tuple[tuple[int, str, int], str]]:
    """The globs that match none of their server's tools, where those are known, by place in `capabilities.tools`."""
    found: list[tuple[tuple[int, str, int], str]] = []
    for n, grant in enumerate(spec.capabilities.tools):
        if (tools := tools_of(grant.server)) is None:
            continue
        names = set(tools)
        for field, globs in (("allow", grant.allow), ("approve", grant.approve)):
            for index, glob in enumerate(globs):
                if len(found) == most:
                    return found
                if not _matches_any(names, glob):
                    found.append(((n, field, index), _no_match(glob, grant.server, tools)))
    return found


def _matches_any(tools: set[str], glob: str) -> bool:
    return glob in tools if _WILDCARDS.isdisjoint(glob) else any(map(re.compile(fnmatch.translate(glob)).match, tools))


def _no_match(glob: str, server: str, tools: list[str]) -> str:
    wanted = glob.removeprefix(f"{server}__").lower()
    by_start = {tool[:_COMPARED_CHARS].lower(): tool for tool in tools}
    near = difflib.get_close_matches(wanted[:_COMPARED_CHARS], by_start, n=1, cutoff=0.75)
    remedy = f'did you mean "{by_start[near[0]]}"?' if near else "its status.tools has their names"
    return printable(f'"{glob}" matches no tool of ToolServer "{server}"; {remedy}')


def bad_listing(
    name: str, namespace: str, spec: ContractSpec, lookup: Callable[[Kind, str], Listing | str]
) -> Cause | None:
    """`lookup` gives an entry of the catalogue, or what is wrong with it."""
    wanted = [(MODEL_ENDPOINT, model) for model in spec.capabilities.models]
    wanted += [(TOOL_SERVER, grant.server) for grant in spec.capabilities.tools]
    counts_usd = spec.constraints.budget.usd is not None or spec.constraints.daily_budget.usd is not None
    for kind, entry in wanted:
        found = lookup(kind, entry)
        if isinstance(found, str):
            fault = found
        elif not found.is_open_to(namespace):
            fault = closed(kind, entry, namespace)
        elif counts_usd and isinstance(found, ModelEndpointSpec) and found.price is None:
            fault = f'its usd budget needs ModelEndpoint "{entry}" to have a price; an administrator can set spec.price'
        else:
            continue
        return Cause(Reason.MISSING_REFERENCE, f'contract "{name}": {fault}')
    return None


def missing(kind: Kind, name: str) -> str:
    return f'{kind.name} "{name}" does not exist; an administrator can create it'


def lacks_a_model_of(spec: ContractSpec, problem: Cause) -> bool:
    """Whether a contract's problem is that a ModelEndpoint which `spec` grants does not exist."""
    return problem.message.endswith(tuple(missing(MODEL_ENDPOINT, model) for model in spec.capabilities.models))


def closed(kind: Kind, name: str, namespace: str) -> str:
    return (
        f'{kind.name} "{name}" is not open to namespace "{namespace}"; an administrator can add it to spec.namespaces'
    )

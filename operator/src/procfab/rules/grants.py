"""The models and tools that a contract grants."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from procfab.model.catalogue import Listing, ModelEndpointSpec
from procfab.model.contract import ContractSpec
from procfab.model.kinds import MODEL_ENDPOINT, TOOL_SERVER, Kind
from procfab.model.reasons import Cause, Reason

_WILDCARDS = frozenset("*?[")
_MAX_GLOB_CHARS = 4096  # they are compiled and matched on the event loop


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
    return tool == glob if _WILDCARDS.isdisjoint(glob) else fnmatchcase(tool, glob)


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


def closed(kind: Kind, name: str, namespace: str) -> str:
    return (
        f'{kind.name} "{name}" is not open to namespace "{namespace}"; an administrator can add it to spec.namespaces'
    )

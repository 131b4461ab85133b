"""A grant that matches none of its server's tools is a warning."""

import pytest

from procfab.model import kinds
from procfab.model.contract import ContractSpec
from procfab.reconciler.cluster import Cluster, Key
from procfab.reconciler.loop import Reconciler
from procfab.rules import grants
from tests.tools.rig import granting

TOOLS = ["get_issue", "list_issues", "notes.add"]


@pytest.mark.parametrize(
    ("glob", "remedy"),
    [
        *((glob, None) for glob in ("*", "get_issue", "*_issues", "notes?add", "[gl]*")),
        ("get_isue", 'did you mean "get_issue"?'),
        ("Get_Issue", 'did you mean "get_issue"?'),
        ("kit__get_issue", 'did you mean "get_issue"?'),
        ("delete_*", "its status.tools has their names"),
    ],
)
@pytest.mark.parametrize("field", ["allow", "approve"])
def test_a_glob_that_matches_nothing_is_named(field, glob, remedy):
    tools = [{"server": "unknown", "allow": ["x"]}, {"server": "kit", field: ["*", glob]}]
    spec = ContractSpec.model_validate({"task": "t", "worker": {"handler": "h"}, "capabilities": {"tools": tools}})
    expected = [((1, field, 1), f'"{glob}" matches no tool of ToolServer "kit"; {remedy}')] if remedy else []
    assert grants.unmatched(spec, {"kit": TOOLS}.get) == expected


async def test_the_warning_follows_the_servers_list_and_only_its_grantees_are_looked_at(world, admin, monkeypatch):
    def offer(*names, count=None):
        admin.put(kinds.TOOL_SERVER, None, "kit", status={"tools": list(names), "toolCount": count or len(names)})

    async def settle():
        """Returns the contracts that were looked at, and the warnings of the first."""
        names = set()
        while due:
            if (key := due.pop()).kind is kinds.CONTRACT:
                names.add(key.name)
                await reconciler._reconcile(key)
        status = admin.cache.get(kinds.CONTRACT, "team", "c")["status"]
        assert status["conditions"][0]["status"] == "True"
        return names, status.get("warnings")

    due: set[Key] = set()
    for server in ("kit", "other"):
        admin.list(server, url="http://127.0.0.1/mcp")
    with Reconciler(Cluster(world.kernel, admin.client, admin.cache, admin.catalogue, None)) as reconciler:
        monkeypatch.setattr(reconciler.queue, "add", due.add)
        for name, capabilities in {"c": granting("a", "b*"), "d": granting("a", server="other")}.items():
            spec = {"task": "t", "worker": {"handler": "h"}, "capabilities": capabilities}
            admin.put(kinds.CONTRACT, "team", name, spec=spec)
        assert await settle() == ({"c", "d"}, None)
        offer("a")
        warning = 'spec.capabilities.tools[0].allow: "b*" matches no tool of ToolServer "kit"; its status.tools has'
        assert await settle() == ({"c"}, [f"{warning} their names"])
        offer("a")
        assert (await settle())[0] == set()
        offer("a", "c")
        await settle()
        offer("a", "bb")
        assert await settle() == ({"c"}, None)
        offer("x", count=2)
        assert await settle() == ({"c"}, None)
    events = admin.server.registry.list("Event")
    ((reason, about, message),) = ((e["reason"], e["involvedObject"]["name"], e["message"]) for e in events)
    assert (reason, about, message) == ("UnmatchedGrant", "c", f"{warning} their names")

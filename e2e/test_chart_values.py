"""Values that change the operator's rights take effect. One upgrade serves all of these tests."""

from dataclasses import dataclass

import pytest

from e2e.harness import HOLD, Namespace, Release, eventually

pytestmark = pytest.mark.disruptive

STANDING = ("incident-response", "e2e-trusted", "e2e-writable")  # in the development ceiling
WRITE_CONFIG = {"kubernetes": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]}


def write_config_in(*targets):
    return {"kubernetes": [WRITE_CONFIG["kubernetes"][0] | {"namespaces": [target.name for target in targets]}]}


@dataclass(frozen=True)
class Served:
    plain: Namespace
    trusted: Namespace
    target: Namespace  # not served, and named by the ceiling of `trusted`


@pytest.fixture(scope="module")
def served(api):
    with Namespace(api) as plain, Namespace(api) as trusted, Namespace(api) as target:
        ceiling = {"kubernetes": WRITE_CONFIG["kubernetes"] + write_config_in(target)["kubernetes"]}
        values = {
            "namespaces": [plain.name, trusted.name],
            "ceiling": {"namespaces": dict.fromkeys(STANDING) | {trusted.name: ceiling}},
        }
        with Release(api).configured(**values):
            yield Served(plain, trusted, target)


def test_the_operator_serves_the_named_namespaces_and_has_no_rights_elsewhere(served, ns, release):
    ignored = ns.contract("echo").run()

    assert served.plain.contract("echo").run("served").result() == "served"

    assert "phase" not in ignored.status
    assert not ns.allows(release.user, "list", "pods")
    assert not ns.allows(release.user, "list", "agentprocesses", "procfab.dev")


def test_a_ceiling_is_raised_for_one_namespace_alone(served):
    script = """
        async def on_input(ctx, input):
            path = f"/api/v1/namespaces/{ctx.namespace}/configmaps"
            return (await ctx.kube("POST", path, {"metadata": {"name": input}}))["metadata"]["name"]
    """
    assert served.trusted.contract("writer", script, capabilities=WRITE_CONFIG).run("written").result() == "written"
    served.plain.contract("writer", script, capabilities=WRITE_CONFIG).verdict("AboveCeiling")


def test_rights_reach_a_namespace_that_is_not_served_and_go_with_the_charts_role(served, release):
    target = served.target
    contract = served.trusted.contract("abroad", HOLD, capabilities=write_config_in(target))
    first, second = (process.held() for process in (contract.run(), contract.run()))
    assert target.allows(first.user, "create", "configmaps")
    assert not target.allows(release.user, "create", "pods")

    first.release()
    eventually(lambda: len(target.list("Role", contract="abroad")) == 1, "the first pod's role to go")
    target.kubectl("delete", "role", "procfab-reach")  # as an uninstall or a lowered ceiling does

    eventually(lambda: not target.list("RoleBinding", contract="abroad"), "the second pod's binding to go")
    contract.edit(task="Be checked again.")
    assert "`helm upgrade` puts it back" in contract.verdict("MissingReference")["message"]
    second.release()
    second.gone()

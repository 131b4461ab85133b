"""A pod holds its contract's rights, no more and for no longer; so do the operator and its users."""

from e2e.harness import HOLD, eventually

READ_CONFIG = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}


def test_a_worker_may_do_what_its_contract_grants_and_nothing_of_its_parent(ns):
    ns.create("ConfigMap", "settings", data={"colour": "green"})
    script = """
        from procfab_worker import KubeError

        async def attempt(ctx, method, path):
            try:
                return (await ctx.kube(method, f"/api/v1/namespaces/{path}"))["data"]
            except KubeError as error:
                return error.status

        async def on_input(ctx, input):
            settings = f"{ctx.namespace}/configmaps/settings"
            if input == "child":
                return await attempt(ctx, "GET", settings)
            return {
                "granted": await attempt(ctx, "GET", settings),
                "other verb": await attempt(ctx, "DELETE", settings),
                "other resource": await attempt(ctx, "GET", f"{ctx.namespace}/pods"),
                "other namespace": await attempt(ctx, "GET", "default/configmaps/settings"),
                "child": await (await ctx.spawn("child", "child")).result(),
            }
    """
    ns.contract("child", script)
    process = ns.contract("reader", script, delegates=("child",), capabilities={"kubernetes": [READ_CONFIG]}).run()

    refused = dict.fromkeys(["other verb", "other resource", "other namespace", "child"], 403)
    assert process.result() == {"granted": {"colour": "green"}, **refused}


def test_each_pod_has_an_account_of_its_own_whose_rights_end_with_it(ns):
    contract = ns.contract("reader", HOLD, capabilities={"kubernetes": [READ_CONFIG]})
    processes = [contract.run(), contract.run()]
    first, second = (process.held() for process in processes)
    first_user, second_user = first.user, second.user
    assert [role["rules"] for role in ns.list("Role")] == [[READ_CONFIG]] * len(ns.list("Role"))
    assert ns.allows(first_user, "get", "configmaps")

    first.release()

    eventually(lambda: not ns.allows(first_user, "get", "configmaps"), "the first pod's rights to end")
    assert ns.allows(second_user, "get", "configmaps")
    second.release()
    eventually(lambda: not ns.list("Role") and not ns.list("RoleBinding"), "the roles and bindings to go")
    eventually(lambda: len(ns.list("ServiceAccount")) == 1, "only the default ServiceAccount to be left")


def test_the_operator_can_neither_read_secrets_nor_raise_rights_nor_write_specs(ns, release):
    assert ns.allows(release.user, "create", "pods")
    forbidden = [
        ("get", "secrets", ""),
        ("list", "secrets", ""),
        ("create", "pods/exec", ""),
        ("create", "serviceaccounts/token", ""),
        ("escalate", "roles", "rbac.authorization.k8s.io"),
        ("bind", "clusterroles", "rbac.authorization.k8s.io"),
        ("patch", "taskcontracts", "procfab.dev"),
        ("patch", "agentprocesses", "procfab.dev"),
    ]
    assert [right for right in forbidden if ns.allows(release.user, *right)] == []


def test_admins_write_contracts_editors_run_them_and_viewers_read(ns):
    rights = [("create", "taskcontracts"), ("create", "agentprocesses"), ("create", "agentmessages")]
    rights += [("list", "taskcontracts"), ("list", "agentprocesses"), ("patch", "agentprocesses/status")]
    held = {}
    for role in ("admin", "edit", "view"):
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
        ns.create("RoleBinding", role, roleRef=reference, subjects=[{"kind": "User", "name": role}])
        eventually(lambda role=role: ns.allows(role, "list", "pods"), "the binding to take effect")
        held[role] = [right for right in rights if ns.allows(role, *right, "procfab.dev")]

    assert held == {"admin": rights[:5], "edit": rights[1:5], "view": rights[3:5]}

"""The pod is what the contract says."""

import json

from e2e.harness import HOLD


def test_secrets_reach_the_worker_and_appear_nowhere_else(ns, release):
    values = {"token": "made-up-token-4711", "key": "made-up-key-0815"}
    ns.create("Secret", "pager", stringData=values)
    secrets = [
        {"name": "pager", "key": "token", "env": "PAGER_TOKEN"},
        {"name": "pager", "key": "key", "path": "/etc/pager/key"},
    ]
    script = """
        import os

        async def on_input(ctx, input):
            token, key = os.environ["PAGER_TOKEN"], Path("/etc/pager/key").read_text()
            print("using", token, key)
            raise RuntimeError(f"{token} and {key} end in {token[-4:]} and {key[-4:]}")
    """
    process = ns.contract("careless", script, capabilities={"secrets": secrets}).run()

    status = process.reaches("Failed", "WorkerError")

    assert "end in 4711 and 0815" in status["message"]
    visible = json.dumps([status, ns.pod_history.versions(), ns.list("Event")]) + release.log()
    assert [value for value in values.values() if value in visible] == []


def test_a_handler_may_start_other_processes(ns):
    ns.create("Secret", "pager", stringData={"token": "made-up-token-4711"})
    script = """
        import multiprocessing, subprocess

        def square(n):
            return n * n

        async def on_input(ctx, input):
            for method in ("spawn", "forkserver", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(method, pool.map(square, [4]))
            orphans = subprocess.getoutput("for n in 1 2 3; do sleep 0.05 & echo $!; done").split()
            while any(Path("/proc", orphan).exists() for orphan in orphans):
                await asyncio.sleep(0.05)
            print(subprocess.call("exit 3", shell=True), await (await asyncio.create_subprocess_shell("exit 4")).wait())
            subprocess.run("echo $PAGER_TOKEN >&2; ls /absent", shell=True, check=True)
    """
    secrets = [{"name": "pager", "key": "token", "env": "PAGER_TOKEN"}]
    process = ns.contract("forking", script, capabilities={"secrets": secrets}).run()

    lines = process.reaches("Failed", "WorkerError")["logTail"].splitlines()

    assert lines[:5] == ["spawn [16]", "forkserver [16]", "fork [16]", "3 4", "***"]
    assert "No such file or directory" in lines[5]


def test_env_user_and_writable_folders(ns):
    ns.create("ConfigMap", "settings", data={"region": "north"})
    env = [
        {"name": "PLAIN", "value": "text"},
        {"name": "REGION", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "region"}}},
        {"name": "OWN_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
    ]
    script = """
        import os

        async def on_input(ctx, input):
            for folder in (Path.home(), Path("/tmp")):
                (folder / "scratch").write_text("writable")
            return [os.getuid(), *(os.environ[name] for name in input)]
    """
    contract = ns.contract("env", script, worker={"env": env, "runAsUser": 4242})

    assert contract.run([each["name"] for each in env]).result() == [4242, "text", "north", ns.name]


def test_labels_placement_and_resources_reach_the_pod(ns):
    linux = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
    ns.cleanup.callback(ns.api.call, "DELETE", ns.api.create("RuntimeClass", ns.name, handler="runc"))
    ns.cleanup.callback(ns.api.call, "DELETE", ns.api.create("PriorityClass", ns.name, value=0))
    placement = {
        "runtimeClassName": ns.name,
        "priorityClassName": ns.name,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [linux]}}
        },
        "imagePullSecrets": [{"name": "registry"}],
    }
    toleration = {"key": "dedicated", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}
    marks = {"labels": {"team": "web"}, "annotations": {"example.com/owner": "ada"}}
    worker = placement | marks | {"tolerations": [toleration], "imagePullPolicy": "Never"}
    process = ns.contract(
        "placed", HOLD, worker=worker, constraints={"resources": {"limits": {"memory": "128Mi"}}}
    ).run()

    pod = process.held().get()

    labels = {"team": "web", "procfab.dev/contract": "placed", "procfab.dev/process": process.name}
    assert labels.items() <= pod["metadata"]["labels"].items()
    assert pod["metadata"]["annotations"]["example.com/owner"] == "ada"
    assert {field: pod["spec"][field] for field in placement} == placement
    assert toleration in pod["spec"]["tolerations"]
    (container,) = pod["spec"]["containers"]
    assert container["imagePullPolicy"] == "Never"
    assert container["resources"]["limits"] == {"cpu": "1", "memory": "128Mi", "ephemeral-storage": "1Gi"}


def test_a_handler_is_a_module_that_the_image_can_import(ns):
    # A mounted file stands in for a module that a user's Dockerfile copies into the image.
    ns.create("Secret", "code", stringData={"shout.py": "async def on_input(ctx, input):\n    return input.upper()\n"})
    mounted = {"secrets": [{"name": "code", "key": "shout.py", "path": "/app/acme/shout.py"}]}
    env = [{"name": "PYTHONPATH", "value": "/app"}]
    present = ns.contract("present", None, worker={"handler": "acme.shout", "env": env}, capabilities=mounted).run("hi")
    absent = ns.contract("absent", None, worker={"handler": "acme.whisper"}).run()

    assert present.result() == "HI"
    assert "acme" in absent.reaches("Failed", "WorkerError")["message"]


def test_the_longest_names_still_run(ns):
    name = "long-" + "x" * 58
    script = f"""
        async def on_input(ctx, input):
            return await (await ctx.spawn("{name}", "leaf")).result() if input == "root" else input
    """
    assert ns.contract(name, script, delegates=(name,)).run("root", name=name).result() == "leaf"

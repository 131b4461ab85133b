"""The built-in agent's shell in a real pod, with repositories and skills."""

import json
import subprocess
from textwrap import dedent

import pytest

from e2e.harness import ROOT, Process, eventually
from e2e.harness.api import ApiError
from e2e.harness.callers import Cli
from e2e.harness.git import GitServer
from e2e.harness.models import Provider

TOKEN = "a-token-for-git"
SECRETS = [{"name": "git", "key": "token", "env": "GIT_TOKEN"}]
SHOP = {
    name: (ROOT / "examples/mend/shop" / name).read_text() for name in ("prices.py", "test_prices.py", ".gitignore")
}


def calls(name, /, **arguments):
    return {"calls": [{"name": name, "arguments": arguments}]}


def sh(command):
    return calls("shell", command=dedent(command))


def results(provider):
    return [message["content"] for message in provider.calls[-1]["body"]["messages"] if message["role"] == "tool"]


def private_shop(ns):
    ns.create("Secret", "git", stringData={"token": TOKEN})
    return GitServer.start(ns, SHOP, TOKEN)


def agent(ns, provider, granted=(), **spec):
    capabilities = {"models": [provider.endpoint().name], "shell": True} | dict(granted)
    return ns.contract("agent", None, capabilities=capabilities, **spec)


def test_the_example_mends_a_test_and_its_patch_is_reviewed_and_downloaded(ns, tmp_path):
    def answer(old, new):
        return (
            calls("edit_file", path="shop/prices.py", old_text=old, new_text=new),
            sh("cd shop; git add -A && git diff --cached > /tmp/fix.patch"),
            calls("attach_file", path="/tmp/fix.patch"),
            {"text": json.dumps({"cause": "percent", "patch": {"$file": "fix.patch"}})},
        )

    wrong, right = "// discount", "* (100 - discount) // 100"
    provider = Provider(ns, sh("cd shop; python3 -m unittest"), *answer("- discount", wrong), *answer(wrong, right))
    git, cli = private_shop(ns), Cli(ns)
    example = (ROOT / "examples/mend/mend.yaml").read_text().replace("https://git.example.com/shop.git", git.url)
    example = example.replace("git.example.com", git.host).replace("[local]", f"[{provider.endpoint().name}]")
    ns.kubectl("apply", "-f", "-", stdin=example)

    cli("run", "mend", "--name", "fix")
    cli("result", "fix", "--download", tmp_path)

    assert "1990 != 1800" in results(provider)[0] and "200 != 1800" in json.dumps(provider.calls[-1])
    for name, text in SHOP.items():
        (tmp_path / name).write_text(text)
    subprocess.run("git apply fix.patch && python3 -m unittest", shell=True, cwd=tmp_path, check=True)


@pytest.mark.slow
def test_a_shell_has_its_grants_and_not_the_pods_token(ns):
    status = """python3 -c 'import http.client as h, sys; c = h.HTTPConnection("127.0.0.1", 15071)
    c.request(*sys.argv[1:]); print(c.getresponse().status)'""".replace("\n    ", "; ")
    cases = {
        "ls /var/run/secrets": "kubernetes.io\n[exit code 0]",
        "ls /proc/*/root/var/run/secrets/procfab.dev 2>&1 | grep -c token": "0\n[exit code 1]",
        "cat /proc/[0-9]*/environ | grep -c PROCFAB_TOKEN_FIL[E]": "0\n[exit code 1]",
        f"{status} POST /../worker/v1/commit": "400\n[exit code 0]",
        f"{status} GET /capabilities": "200\n[exit code 0]",
        "touch /opt/procfab/x 2>/dev/null": "[exit code 1]",
        "kill 1; kill -INT 1; sleep 0.5; echo $GIT_TOKEN": "***\n[exit code 0]",
        "git -C shop fetch -q --unshallow && grep -rc $GIT_TOKEN shop/.git/config": "0\n[exit code 1]",
        ".skills/release/tag.sh": "tagged\n[exit code 0]",
        "cat .files/*/*": "hello\n[exit code 0]",
    }
    provider, git = Provider(ns, calls("load_skill", name="release"), *map(sh, cases)), private_shop(ns)
    skill = "---\nname: release\ndescription: Cut a release.\n---\nRun tag.sh."
    ns.create("ConfigMap", "release", data={"SKILL.md": skill, "tag.sh": "#!/bin/sh\necho tagged"})
    context = {"repositories": [{"url": git.url, "path": "shop"}], "skills": [{"configMap": "release"}]}
    agent(ns, provider, {"hosts": [git.host], "secrets": SECRETS}, context=context).verdict()
    parent = """
        async def on_input(ctx, input):
            return await (await ctx.spawn("agent", await ctx.put_file(b"hello", "a.txt"))).result()
    """

    assert ns.contract("parent", parent, delegates=("agent",)).run().result() == "ok"
    loaded, *seen = results(provider)
    assert "Run tag.sh." in loaded and dict(zip(cases, seen, strict=True)) == cases


@pytest.mark.slow
@pytest.mark.parametrize("worker", [{}, {"workspace": {"size": "1Gi"}}], ids=["without", "with a workspace"])
def test_edits_outlive_a_pod_that_is_lost_during_a_command(ns, worker):
    look = [sh("cat shop/new")] * (1 if worker else 2)
    provider, git = Provider(ns, sh("echo kept >>shop/new"), sh("sleep 600"), *look), GitServer.start(ns, SHOP)
    context = {"repositories": [{"url": git.url, "ref": "main", "path": "shop"}]}
    process: Process = agent(ns, provider, {"hosts": [git.host]}, context=context, worker=worker).run()
    eventually(lambda: len(provider.calls) == 2, "the second command to be asked for")
    pod, grep = (
        ns.kubectl("get", "pods", "-l", f"procfab.dev/process={process.name}", "-o", "name").strip(),
        "cat /proc/*/comm; :",
    )
    eventually(lambda: "sleep" in ns.kubectl("exec", pod, "-c", "procfab-shell", "--", "sh", "-c", grep), "it to run")

    ns.kubectl("delete", pod, "--wait=false")

    assert process.result() == "ok"
    seen = results(provider)
    assert seen[1].startswith("Outcome unknown") and "new pod" in seen[2]
    assert seen[-1].endswith("kept\n[exit code 0]") and seen[-1].count("kept") == 1


@pytest.mark.slow
def test_a_script_gets_a_checkout_or_is_told_what_to_correct(ns):
    git = private_shop(ns)
    script = 'async def on_input(ctx, input): return open("/workspace/shop/prices.py").read()'
    context, hosts = {"repositories": [{"url": git.url, "path": "shop"}]}, {"hosts": [git.host]}
    with_token = ns.contract("with", script, context=context, capabilities=hosts | {"secrets": SECRETS}).run()
    without = ns.contract("without", script, context=context, capabilities=hosts).run()
    misspelt = {"repositories": [{"url": f"{git.url}x", "path": "shop"}]}
    astray = ns.contract("astray", script, context=misspelt, capabilities=hosts | {"secrets": SECRETS}).run()

    assert with_token.result() == SHOP["prices.py"]
    without.reaches("Failed")
    assert "give a valid token as a secret with env GIT_TOKEN" in without.status["message"]
    astray.reaches("Failed")
    assert "not found; check the url" in astray.status["message"]


def repository(**fields):
    return {"context": {"repositories": [{"url": "https://example.com/a.git", "path": "a"} | fields]}}


def test_what_would_be_ignored_or_could_mislead_git_is_refused_at_apply(ns):
    shell = {"capabilities": {"models": ["a"], "shell": True}}
    cases = [
        (shell | {"worker": {"command": ["a"]}}, "shell is for the built-in agent"),
        (shell | {"worker": {"reuse": "Siblings"}}, "cannot have reuse"),
        ({"context": {"skills": [{"path": "/a"}]}, "worker": {"handler": "a"}}, "skills is for the built-in agent"),
        *(
            (shell | repository(url=url), "url")
            for url in ("-u x", "ext::sh", "file:///a", "https://a:b@example.com/a")
        ),
        *((shell | repository(ref=ref), "ref") for ref in ("--upload-pack=x", "a:b", "+a", "a\n")),
        *((shell | repository(path=path), "path") for path in ("..", "a/../..", "/a", ".", "a/.git", "-a")),
    ]
    for spec, fault in cases:
        with pytest.raises(ApiError, match=fault):
            ns.contract("bad", None, **spec)

"""Claude Code and Codex run as their guides say, against providers that refuse what the real ones refuse."""

import json
import re
from dataclasses import dataclass

import pytest
import yaml

from e2e.harness import ROOT, Process, Provider
from e2e.harness.callers import Cli
from e2e.harness.git import GitServer
from e2e.harness.programs import run
from e2e.test_manual import follow
from tests.support.manual import blocks

pytestmark = pytest.mark.slow

FILES = {
    "price.sh": "echo $(($1 - $2))\n",
    "test.sh": 'total=$(sh price.sh 2 3)\necho "the total is $total"\n[ "$total" = 5 ]\n',
}
TEST = "sh test.sh"
PATCH = """*** Begin Patch
*** Update File: price.sh
@@
-echo $(($1 - $2))
+echo $(($1 + $2))
*** End Patch"""
PRICE = "/home/worker/repository/price.sh"


def claude(tool, **arguments):
    return {"calls": [{"name": tool, "arguments": arguments}]}


def codex(tool, argument):
    """Its tools are called from JavaScript."""
    return {"calls": [{"name": "exec", "input": f"text(await tools.{tool}({json.dumps(argument)}))"}]}


@dataclass
class Agent:
    name: str
    profile: str
    endpoint: str  # as the guide names it
    tests: dict
    mends: list[dict]

    def names(self, provider):
        """The guide's image and model, each with the test's."""
        record = ROOT / f".dev/{self.name}-image"
        assert record.exists(), f"the image of {self.name} is not built; run `make coding-agents`"
        image = f"registry.example.com/{self.name}:1", record.read_text().strip()
        return [image, (f"[{self.endpoint}]", f"[{provider.endpoint().name}]")]

    def follows_its_guide(self, ns, folder, provider, *replacing):
        (shop := folder / "shop").mkdir()
        for name, text in FILES.items():
            (shop / name).write_text(text)
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m Start"):
            run("git", "-C", shop, *command.split())
        follow(f"guides/{self.name}.md", ns, folder, replacing=[*self.names(provider), *replacing])


CLAUDE_CODE = Agent(
    "claude-code",
    "anthropic",
    "claude",
    tests=claude("Bash", command=TEST),
    mends=[
        claude("Agent", description="Look", prompt="What is wrong?", model="haiku", run_in_background=False),
        {"text": "The sign is wrong."},  # the subagent, which asks for its model by an alias
        claude("Read", file_path=PRICE),
        claude("Edit", file_path=PRICE, old_string="-", new_string="+"),
    ],
)
CODEX = Agent("codex", "openai", "gpt", tests=codex("exec_command", {"cmd": TEST}), mends=[codex("apply_patch", PATCH)])

each_agent = pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=lambda agent: agent.name)


def warnings(ns):
    """Each call and each host that the process was refused is one."""
    events = [event for event in ns.list("Event") if event["involvedObject"]["kind"] == "AgentProcess"]
    return [event["message"] for event in events if event["type"] == "Warning"]


def billed(calls):
    return sum(call["usage"]["prompt"] + call["usage"]["output"] for call in calls)


@each_agent
def test_it_mends_a_repository_and_is_metered_and_recorded(ns, tmp_path, agent):
    script = [agent.tests, *agent.mends, agent.tests, {"text": "It adds now."}]
    provider = Provider(ns, *script, profile=agent.profile)

    agent.follows_its_guide(ns, tmp_path, provider)

    assert (tmp_path / "shop/price.sh").read_text() == "echo $(($1 + $2))\n"
    status, calls = Process(ns, "mend").reaches("Succeeded"), provider.calls
    assert status["result"]["summary"] == "It adds now.\n"
    assert (provider.refusals, len(calls)) == ([], len(script))
    assert "Mend the failing test." in json.dumps(calls[0]["body"])
    assert status["usage"]["tokens"] == billed(calls)
    assert warnings(ns) == []

    items = Cli(ns).json("transcript", "mend")
    recorded = [item["content"].get("toolCalls", []) for item in items if item["kind"] == "reply"]
    assert [[call["name"] for call in made] for made in recorded] == [
        [call["name"] for call in reply.get("calls", [])] for reply in script
    ]
    shown = Cli(ns)("transcript", "mend").stdout
    assert shown.index(TEST) < shown.index("the total is -1") < shown.index("the total is 5")


@each_agent
def test_a_budget_stops_it_when_it_loops(ns, tmp_path, agent):
    budget = 100_000
    provider = Provider(ns, agent.tests | {"repeat": True}, profile=agent.profile)

    with pytest.raises(AssertionError, match=r"(?s)^procfab run .*BudgetExceeded"):
        agent.follows_its_guide(ns, tmp_path, provider, ("tokens: 2000000", f"tokens: {budget}"))

    process = Process(ns, "mend")
    spent = process.reaches("Terminated", "BudgetExceeded")["usage"]["tokens"]
    process.loses_its_pod()
    assert provider.refusals == []
    assert budget / 3 < spent == billed(provider.calls) <= budget


@each_agent
def test_it_works_on_a_repository_from_a_git_server(ns, tmp_path, agent):
    git = GitServer.start(ns, FILES)
    mends = json.loads(json.dumps(agent.mends).replace(PRICE, "/workspace/shop/price.sh"))
    provider = Provider(ns, *mends, profile=agent.profile)
    text = "---\n".join(b.text for b in blocks(ROOT / f"docs/guides/{agent.name}.md") if b.language == "yaml")
    server = [("https://git.example.com/shop.git", git.url), ("git.example.com", git.host)]
    for old, new in (*agent.names(provider), *server):
        text = text.replace(old, new)
    contract, addition = yaml.safe_load_all(re.sub(r"git clone .*\n *cd .*", "cd /workspace/shop", text))
    ns.create("TaskContract", agent.name, spec=contract["spec"] | addition)

    ns.process("mend", agent.name, {"request": "Mend the failing test."}).result()

    Cli(ns)("result", "mend", "--download", tmp_path)
    assert "\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n" in (tmp_path / "change.patch").read_text()
    assert provider.refusals == []
    assert warnings(ns) == []

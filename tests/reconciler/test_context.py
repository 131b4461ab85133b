"""When a contract with repositories or skills is Ready."""

import pytest

from tests.support.simulation import Provider

REPOSITORY = {"url": "https://git.example.com:8443/shop.git", "path": "shop"}


@pytest.mark.parametrize(
    ("context", "fault"),
    [
        ({"repositories": [REPOSITORY]}, 'add "git.example.com:8443" to capabilities.hosts'),
        ({"repositories": [REPOSITORY, REPOSITORY | {"path": "shop/a"}]}, '"shop/a" is within "shop"'),
        ({"repositories": [REPOSITORY], "skills": [{"path": "shop/../.."}]}, "is in none of context.repositories"),
        ({"skills": [{"path": "shop"}]}, "is in none of context.repositories"),
    ],
)
def test_a_contract_that_cannot_work_says_why(ns, context, fault):
    assert fault in agent(ns, context).verdict("InvalidContract")["message"]


def test_a_skills_config_map_is_waited_for(ns):
    contract = agent(ns, {"skills": [{"configMap": "release"}]})
    assert 'ConfigMap "release" does not exist' in contract.verdict("MissingReference")["message"]

    ns.create("ConfigMap", "release", data={"SKILL.md": "---"})
    contract.verdict()


def agent(ns, context):
    return ns.contract("agent", None, context=context, capabilities={"models": [Provider(ns).endpoint().name]})

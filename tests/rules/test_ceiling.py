import itertools
import random

import pytest

from procfab.model.contract import Capabilities, Rule
from procfab.model.settings import Ceiling
from procfab.rules.ceiling import above_ceiling
from tests.support.settings import settings


def rule(resources, verbs, groups="", names="", within=""):
    return Rule(
        api_groups=groups.split(","),
        resources=resources.split(),
        verbs=verbs.split(),
        resource_names=names.split(),
        namespaces=within.split(),
    )


def excess_of(rules, ceiling, namespace):
    return above_ceiling(
        "c", namespace, Capabilities(kubernetes=rules), SETTINGS.model_copy(update={"ceiling": ceiling})
    )


SETTINGS = settings()
CEILING = Ceiling(
    kubernetes=[rule("pods", "get list"), rule("deployments", "get", "apps"), rule("configmaps", "get", names="a b")],
    namespaces={
        "web": {"kubernetes": [rule("deployments", "patch", "apps")]},
        "ops": {"kubernetes": [rule("pods", "delete", within="web data"), rule("nodes events", "get", within="*")]},
    },
)


@pytest.mark.parametrize(
    ("namespace", "asked", "excess"),
    [
        ("team", rule("pods", "get list"), None),
        ("team", rule("pods", "get", names="web"), None),
        ("team", rule("configmaps", "get", names="b"), None),
        ("web", rule("deployments", "get patch", "apps"), None),
        ("team", rule("deployments", "get patch", "apps"), 'patch deployments in API group "apps"'),
        ("team", rule("pods", "get delete"), "delete pods"),
        ("team", rule("pods/exec", "get"), "get pods/exec"),
        ("team", rule("pods", "*"), "* pods"),
        ("team", rule("*", "get"), "get *"),
        ("team", rule("pods", "get", "*"), 'get pods in API group "*"'),
        ("team", rule("configmaps", "get"), "get configmaps"),
        ("team", rule("configmaps", "get", names="a c"), 'get configmaps named "c"'),
        ("team", rule("pods", "get", within="team"), None),
        ("team", rule("pods", "get", within="team web"), 'get pods in namespace "web"'),
        ("team", rule("pods", "get", within="*"), "get pods in the whole cluster"),
        ("team", rule("nodes", "get", within="*"), "get nodes in the whole cluster"),
        (
            "team",
            rule("deployments", "patch", "apps", within="web"),
            'patch deployments in API group "apps" in namespace "web"',
        ),
        ("ops", rule("pods", "delete", within="data"), None),
        ("ops", rule("pods", "delete"), "delete pods"),
        ("ops", rule("pods", "delete", within="*"), "delete pods in the whole cluster"),
        ("ops", rule("nodes", "get", within="*"), None),
        ("ops", rule("events", "get", within="any"), None),
        ("ops", rule("events", "get"), None),
    ],
)
def test_what_lies_above_the_ceiling_is_named(namespace, asked, excess):
    cause = excess_of([asked], CEILING, namespace)
    assert cause is None if excess is None else f"asks to {excess}, which" in cause.message


def test_rules_pass_exactly_when_the_ceiling_allows_every_call_that_they_allow():
    dice = random.Random(1)

    def some(batch, least=1):
        return dice.sample(batch, dice.randint(least, 2))

    def rules(most):
        return [
            Rule(
                api_groups=some("gh"),
                resources=some("rs"),
                verbs=some("vw"),
                resource_names=some("mn", 0),
                namespaces=some("hx*", 0),
            )
            for _ in range(dice.randint(0, most))
        ]

    def calls(rules):
        return {
            call
            for r in rules
            for places in ["hxy" if "*" in r.namespaces else r.namespaces or "h"]
            for call in itertools.product(r.api_groups, r.resources, r.verbs, r.resource_names or "mno", places)
        }

    for _ in range(1000):
        asked, ceiling = rules(2), rules(10)
        assert (excess_of(asked, Ceiling(kubernetes=ceiling), "h") is None) == (calls(asked) <= calls(ceiling))


@pytest.mark.parametrize("verb", ["approve", "bind", "escalate", "impersonate", "*"])
def test_settings_that_got_past_the_chart_cannot_put_a_way_around_the_ceiling_in_it(verb):
    with pytest.raises(ValueError, match="a ceiling holds no wildcard"):
        Ceiling(namespaces={"web": {"kubernetes": [rule("agentprocesses", verb, "procfab.dev")]}})

"""ModelEndpoints: who may use them, and how their use is counted."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from e2e.harness import Endpoint, eventually, store_key
from tests.support.simulation import Provider

CALL = """
    async def on_input(ctx, input):
        return (await ctx.chat("Hello", model=input)).text
"""
NAP = """
    async def on_input(ctx, input):
        await ctx.sleep(input)
        return (await ctx.chat("Hello")).text
"""
NOWHERE = {"api": "OpenAI", "baseURL": "http://127.0.0.1:1/v1", "model": "never-called"}


def test_an_endpoint_and_its_contracts_say_what_is_missing_until_it_is_there(ns):
    contract = ns.contract("caller", CALL, capabilities={"models": [f"{ns.name}-model"]})
    assert "does not exist" in contract.verdict("MissingReference")["message"]

    credential = {"name": ns.name, "key": "key"}
    endpoint = Endpoint.create(ns, "model", **NOWHERE, credential=credential, namespaces=["other-*"])
    assert f'Secret "{ns.name}"' in endpoint.verdict("MissingReference")["message"]
    store_key(ns, "sk-test\n")
    assert endpoint.verdict()["status"] == "True"
    eventually(lambda: "is not open to namespace" in contract.verdict("MissingReference")["message"], "the refusal")

    endpoint.edit(namespaces=["e2e-*"])
    contract.verdict()
    contract.edit(constraints={"budget": {"usd": 0.5}})
    assert "to have a price" in contract.verdict("MissingReference")["message"]
    endpoint.edit(price={"input": "free", "output": 1})
    assert "spec.price.input" in endpoint.verdict("InvalidSpec")["message"]
    endpoint.edit(price={"input": "0.5"}, caBundle="not a certificate")
    assert "spec.caBundle" in endpoint.verdict("InvalidSpec")["message"]
    endpoint.edit(caBundle=None)
    contract.verdict()


def test_usage_shows_in_status_metrics_and_a_warning(ns, release):
    provider = Provider(ns, {"usage": {"input": 300, "cached": 500, "output": 50}})
    endpoint = provider.endpoint(price={"input": 0.4, "output": "1.60", "cachedInput": 0.1})
    spec = {"capabilities": {"models": [endpoint.name]}, "constraints": {"budget": {"tokens": 1000, "usd": 0.5}}}

    status = ns.contract("caller", CALL, **spec).run("scripted-1").reaches("Succeeded")

    assert (status["usage"]["tokens"], status["usage"]["usd"]) == (850, "0.00025")
    samples = {
        (sample.name, sample.labels.get("direction")): sample.value
        for family in text_string_to_metric_families(release.metrics())
        for sample in family.samples
        if {"namespace": ns.name, "contract": "caller", "model": endpoint.name}.items() <= sample.labels.items()
    }
    assert samples["procfab_model_tokens_total", "input"] == 800
    assert samples["procfab_model_tokens_total", "output"] == 50
    assert samples["procfab_model_usd_total", None] == 0.00025
    (event,) = eventually(lambda: [each for each in ns.list("Event") if each["reason"] == "BudgetLow"], "the warning")
    assert "850 of its 1000 tokens" in event["message"]


@pytest.mark.parametrize("sleep", [8, 300], ids=["in its pod", "without a pod"])
def test_a_sleeping_process_waits_for_an_endpoint_that_was_deleted(ns, sleep):
    provider = Provider(ns, {"text": "hello"})
    endpoint = provider.endpoint()
    spec = endpoint.get()["spec"]
    process = ns.contract("napper", NAP, capabilities={"models": [endpoint.name]}).run(sleep)
    process.reaches("Hibernating", "Waiting")

    endpoint.delete()
    time.sleep(sleep + 120)

    assert f'"{endpoint.name}" does not exist' in process.reaches("Hibernating", "ContractNotReady")["message"]
    assert process.pods() == []
    ns.api.create("ModelEndpoint", endpoint.name, spec=spec)
    assert (process.result(), process.status["attempts"]) == ("hello", 1)


def test_a_started_request_does_not_wait_for_an_endpoint_that_only_a_later_version_names(ns):
    endpoint = Provider(ns, {"text": "hello"}).endpoint()
    contract = ns.contract("napper", NAP, capabilities={"models": [endpoint.name]})
    process = contract.run(20)
    process.reaches("Hibernating", "Waiting")

    contract.edit(capabilities={"models": ["absent"]})
    contract.verdict("MissingReference")

    assert process.result() == "hello"

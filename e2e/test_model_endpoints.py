"""ModelEndpoints: who may use them, how they are trusted, and where their credentials stop."""

import base64
import secrets

import trustme
from prometheus_client.parser import text_string_to_metric_families

from e2e.harness import Endpoint, Provider, eventually, store_key
from e2e.harness.resources import Pod

CALL = """
    import json, os, urllib.error, urllib.request

    async def on_input(ctx, input):
        body = json.dumps({"model": input, "messages": [{"role": "user", "content": "Hello"}]}).encode()
        try:
            reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        except urllib.error.HTTPError as error:
            reply = error
        print(text := reply.read().decode(), dict(reply.headers), dict(os.environ))
        return {"status": reply.status, "text": text}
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


def test_keys_and_authorities_rotate_under_a_running_worker_and_no_key_shows_anywhere(ns, release):
    provider, keys = Provider(ns), [f"sk-{secrets.token_hex(12)}" for _ in range(2)]

    def new_authority():
        authority = trustme.CA()
        provider.serve_tls(authority.issue_cert(provider.address).private_key_and_cert_chain_pem.bytes().decode())
        return authority.cert_pem.bytes()

    first_authority = new_authority()
    provider.require_key(keys[0])
    endpoint = provider.endpoint(tls=True, credential=store_key(ns, keys[0]))
    agent = ns.contract("caller", CALL, capabilities={"models": [endpoint.name]}).resident(idleTimeout="10m")

    def after(**change):
        endpoint.edit(**change)
        endpoint.verdict()
        return agent.ask("default")

    assert "spec.caBundle" in agent.ask("default")["text"]
    pod = agent.status["pod"]
    assert after(caBundle=first_authority.decode())["status"] == 200
    assert after(caBundle=base64.b64encode(new_authority()).decode())["status"] == 200

    provider.require_key(keys[1])
    assert "Incorrect API key provided: ***" in agent.ask("default")["text"]
    store_key(ns, keys[1])
    assert agent.ask("default")["status"] == 200
    assert provider.calls[-1]["headers"]["authorization"] == f"Bearer {keys[1]}"

    assert agent.ask("local")["status"] == 403
    assert agent.status["pod"] == pod
    eventually(lambda: any(event["reason"] == "Denied" for event in ns.list("Event")), "an Event for the refusal")
    seen = ns.kubectl("get", "procfab,pods,events,configmaps,secrets", "-o", "yaml") + Pod(ns, pod).log()
    seen += str(endpoint.get()) + release.log()
    assert "OPENAI_API_KEY" in seen and not any(key in seen for key in keys)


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

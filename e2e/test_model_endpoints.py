"""ModelEndpoints: how they are trusted, and where their credentials stop."""

import base64
import secrets

import trustme

from e2e.harness import Provider, eventually, store_key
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

import asyncio
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from procfab.api.auth import provider as providers
from tests.support.oidc import SECRET, Key
from tests.support.world import NAMESPACE

STRANGER = Key()


async def ask(http, token, path="/v1/user"):
    response = await http.get(path, headers={"Authorization": f"Bearer {token}"})
    return response.status, await response.json()


def by_hand(header, claims, secret=None):
    text = b".".join(base64url_encode(json.dumps(part).encode()) for part in (header, claims))
    return (text + b"." + (base64url_encode(hmac.digest(secret, text, "sha256")) if secret else b"")).decode()


def public_pem(key):
    return key.private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def bad_tokens(provider):
    claims, (key, curve), now = provider.claims(), provider.keys, time.time()
    head, _, signature = provider.token().split(".")
    other_body = provider.token(email="admin@example.com").split(".")[1]
    own_key = STRANGER.jwk(STRANGER.private.public_key())
    return {
        "forged": (STRANGER.sign(claims), "no key"),
        "forged under the provider's key id": (STRANGER.sign(claims, kid=key.id), "no key"),
        "with a key of its own": (STRANGER.sign(claims, jwk=own_key), "no key"),
        "edited": (f"{head}.{other_body}.{signature}", "no key"),
        "with its signature cut off": (provider.token().rpartition(".")[0] + ".", "no key"),
        "under a key of another type": (key.sign(claims, kid=curve.id), "no key"),
        "unsigned": (by_hand({"alg": "none"}, claims), "not signed"),
        "unsigned, in capitals": (by_hand({"alg": "NONE", "kid": key.id}, claims), "not signed"),
        "with no algorithm": (by_hand({"alg": ["RS256"]}, claims), "not signed"),
        "signed with the public key": (by_hand({"alg": "HS256", "kid": key.id}, claims, public_pem(key)), "not signed"),
        "signed with the client's secret": (by_hand({"alg": "HS256"}, claims, SECRET.encode()), "not signed"),
        "expired": (provider.token(exp=now - 3600), "expired"),
        "just expired": (provider.token(exp=now - 1), "expired"),
        "endless": (provider.token(exp=None), "exp"),
        "early": (provider.token(nbf=now + 300), "not yet valid"),
        "for another audience": (provider.token(aud="other"), "audience"),
        "for no audience": (provider.token(aud=None), "aud"),
        "of another issuer": (provider.token(iss=f"{provider.issuer}/other"), "ServiceAccount"),
        "with an unverified address": (provider.token(email_verified=False), "email_verified"),
        "with no name": (provider.token(email=None), "usernameClaim"),
        "no token at all": ("a.b.c", "ServiceAccount"),
        "deeply nested": (f"{head}.{base64url_encode(b'[' * 5000).decode()}.{signature}", "ServiceAccount"),
    }


async def test_forged_expired_unsigned_and_misdirected_tokens_are_refused(replica, provider):
    http = await replica()
    assert (await ask(http, provider.token()))[0] == 200
    for name, (token, cause) in bad_tokens(provider).items():
        status, body = await ask(http, token)
        assert status == 401 and cause in body["message"], (name, body)


async def test_a_token_has_the_rights_of_its_prefixed_user_and_groups(replica, provider, kubernetes):
    http, path = await replica(url=None), f"/v1/namespaces/{NAMESPACE}/processes"
    unnamed = jwt.encode(provider.claims(), provider.keys[0].private, "RS256")
    for token in (provider.token(aud=["other", "console"]), provider.keys[1].sign(provider.claims()), unnamed):
        assert await ask(http, token) == (200, {"name": "oidc:approver@example.com", "canSignOut": False})
    for group in ("ops", "system:authenticated"):
        kubernetes.grant(group, NAMESPACE, ["list"], "Group")
    assert (await ask(http, provider.token(groups=["ops", "system:masters"]), path))[0] == 403
    kubernetes.grant("oidc:ops", NAMESPACE, ["list"], "Group")
    assert (await ask(http, provider.token(), path))[0] == 200
    assert (await ask(http, "ann"))[1]["name"] == "ann"
    assert await (await http.get("/auth/options")).json() == {"oidc": False}


async def test_the_audience_the_claims_and_the_prefix_can_be_chosen(replica, provider, kubernetes):
    http = await replica(audience="api", username_claim="sub", groups_claim="roles", prefix="corp/")
    kubernetes.grant("corp/reader", NAMESPACE, ["list"], "Group")
    token = provider.token(aud="api", roles=["reader"])
    assert (await ask(http, token))[1]["name"] == "corp/1"
    assert (await ask(http, token, f"/v1/namespaces/{NAMESPACE}/processes"))[0] == 200
    assert (await ask(http, provider.token()))[0] == 401


async def test_a_provider_may_start_late_rotate_its_keys_and_go_down(replica, own_provider, monkeypatch):
    monkeypatch.setattr(providers, "PAUSE", 0)
    provider = own_provider()
    http, old = await replica(issuer=provider.issuer), provider.token()
    assert [(await ask(http, token))[0] for token in (old, "ann")] == [503, 200]
    assert (await http.get("/auth/login", allow_redirects=False)).headers["Location"].endswith("error=unavailable")

    provider.start()
    assert (await ask(http, old))[0] == 200

    provider.stop()
    provider.keys = [Key()]
    provider.start()
    assert [(await ask(http, token))[0] for token in (provider.token(), old)] == [200, 401]

    provider.stop()
    monkeypatch.setattr(providers, "FRESH_FOR", 0)
    assert [(await ask(http, provider.token()))[0] for _ in range(2)] == [200, 200]
    monkeypatch.setattr(providers, "USABLE_FOR", 0)
    assert (await ask(http, provider.token()))[0] == 503


async def test_unknown_keys_cost_the_provider_one_fetch(replica, provider, monkeypatch):
    calls, call = [], providers.Provider._call
    monkeypatch.setattr(providers, "PAUSE", 600)
    monkeypatch.setattr(providers.Provider, "_call", lambda self, url: calls.append(url) or call(self, url))
    http = await replica()
    for _ in range(2):
        answers = await asyncio.gather(*(ask(http, STRANGER.sign(provider.claims(), kid=str(n))) for n in range(10)))
        assert {status for status, _ in answers} == {401}
    assert len(calls) == 2  # its metadata, and its keys


@pytest.mark.parametrize(("changes", "cause"), [({"secret_name": "absent"}, "absent"), ({}, "calls itself")])
async def test_a_mistake_in_the_settings_is_named_in_the_log(replica, provider, caplog, changes, cause):
    issuer = f"{provider.issuer}/"
    assert (await ask(await replica(issuer=issuer, **changes), provider.token(iss=issuer)))[0] == 503
    assert cause in caplog.text

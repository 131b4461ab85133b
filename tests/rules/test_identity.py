import itertools

import pytest
from pydantic import ValidationError

from procfab.model.settings import Oidc
from procfab.rules.identity import NoIdentity, user_of, with_user_info

OIDC = Oidc(issuer="https://id.example.com", client_id="console")
GOOD = {"sub": "1", "email": "a@example.com", "email_verified": True}


@pytest.mark.parametrize(
    ("claims", "groups"),
    [
        ({}, []),
        ({"groups": None, "email_verified": "true"}, []),
        ({"groups": "ops"}, ["oidc:ops"]),
        ({"groups": ["ops", "Équipe 1", "ops"]}, ["oidc:ops", "oidc:Équipe 1"]),
        ({"groups": ["system:masters"]}, ["oidc:system:masters"]),
    ],
)
def test_the_user_and_every_group_get_the_prefix(claims, groups):
    assert user_of(GOOD | claims, OIDC) == {"username": "oidc:a@example.com", "groups": groups}


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"email": None}, "usernameClaim"),
        *(({"email_verified": value}, "email_verified") for value in (False, None, "false", 1)),
        *(({"email": value}, "printable") for value in ("", 7, ["a"], "a\nb", "a\0", "\ud800", "a\u202e", "a" * 256)),
        *(({"groups": value}, "printable") for value in ([1], [["a"]], {"a": 1}, [""])),
        ({"groups": list(map(str, range(1001)))}, "1,000 groups"),
    ],
)
def test_claims_that_name_nobody_for_sure_are_refused(claims, cause):
    with pytest.raises(NoIdentity, match=cause):
        user_of(GOOD | claims, OIDC)


def test_another_claim_needs_no_verified_address():
    assert user_of({"sub": "1"}, OIDC.model_copy(update={"username_claim": "sub"}))["username"] == "oidc:1"


@pytest.mark.parametrize("cut", range(len("system:masters")))
def test_no_prefix_and_claim_add_up_to_a_system_name(cut):
    prefix, claim = "system:masters"[:cut], "system:masters"[cut:]
    with pytest.raises(ValidationError, match="prefix"):
        Oidc(issuer=OIDC.issuer, client_id="console", prefix=prefix)
    for name in ("email", "groups"):
        with pytest.raises(NoIdentity, match="system:"):
            user_of(GOOD | {name: claim}, OIDC.model_copy(update={"prefix": prefix}))


def test_user_info_verifies_only_its_own_address_and_only_for_the_same_person():
    for first, second in itertools.permutations([GOOD, {"sub": "1", "email": "b@example.com"}]):
        merged = with_user_info(first, second)
        assert bool(merged["email_verified"]) == (merged["email"] == GOOD["email"])
    with pytest.raises(NoIdentity, match="someone else"):
        with_user_info(GOOD, {"sub": "2"})

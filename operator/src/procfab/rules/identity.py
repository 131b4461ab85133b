"""Who an OIDC provider's claims say that someone is, as Kubernetes describes a user."""

from procfab.model.fields import Json, Object
from procfab.model.settings import RESERVED_PREFIX, Oidc

MAX_NAME = 255
MAX_GROUPS = 1000


class NoIdentity(Exception):
    pass


def user_of(claims: Object, oidc: Oidc) -> Object:
    """The user is in no group but the provider's, not even `system:authenticated`."""
    if (name := claims.get(oidc.username_claim)) is None:
        raise NoIdentity(f'it has no claim "{oidc.username_claim}"; see auth.oidc.usernameClaim and auth.oidc.scopes')
    verified = claims.get("email_verified")
    if oidc.username_claim == "email" and verified is not True and verified != "true":  # as Cognito writes it
        raise NoIdentity("its email_verified is not true; verify the address, or set auth.oidc.usernameClaim")
    groups = claims.get(oidc.groups_claim) or []
    groups = groups if isinstance(groups, list) else [groups]
    if len(groups) > MAX_GROUPS:
        raise NoIdentity(f"it names more than {MAX_GROUPS:,} groups; have the provider send only those that RBAC uses")
    return {
        "username": _prefixed(oidc.prefix, oidc.username_claim, name),
        "groups": sorted({_prefixed(oidc.prefix, oidc.groups_claim, group) for group in groups}),
    }


def with_user_info(claims: Object, info: Object) -> Object:
    """Adds what the UserInfo endpoint says. An address is verified only by the source that gave it."""
    if info.get("sub") != claims["sub"]:
        raise NoIdentity("the provider's UserInfo is about someone else")
    if info.get("email", claims.get("email")) != claims.get("email"):
        claims = claims | {"email_verified": None}
    return claims | info


def _prefixed(prefix: str, claim: str, value: Json) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or not value.isprintable():
        raise NoIdentity(f'its claim "{claim}" must hold text of 1 to {MAX_NAME} printable characters')
    if (prefix + value).startswith(RESERVED_PREFIX):
        raise NoIdentity(f'its claim "{claim}" would give a name that begins with "{RESERVED_PREFIX}"')
    return prefix + value

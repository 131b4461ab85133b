"""Checks the tokens that the provider has signed."""

import time
from contextlib import suppress

import jwt

from procfab.api.auth.provider import Provider
from procfab.model.fields import Object

# With a shared secret, or with none, others than the provider could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_CLOCK_SKEW = 60  # for `iat` and `nbf`
_MALFORMED = (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError)


class BadToken(Exception):
    pass


def names_issuer(token: str, issuer: str) -> bool:
    """Proves nothing. It only chooses who is to check the token."""
    with suppress(*_MALFORMED):
        return bool(jwt.decode(token, options={"verify_signature": False}).get("iss") == issuer)
    return False


async def verified(token: str, provider: Provider, issuer: str, audience: str) -> Object:
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise BadToken(f"it is not signed with one of {', '.join(ALGORITHMS)}")
        for fresh in (False, True):
            for key in _keys_for(header, (await provider.published(fresh=fresh)).keys):
                with suppress(jwt.InvalidSignatureError):
                    return _claims(token, key, issuer, audience)
    except jwt.ExpiredSignatureError:
        raise BadToken("it has expired") from None
    except jwt.InvalidAudienceError:
        raise BadToken(f'its audience is not "{audience}"') from None
    except _MALFORMED as error:
        raise BadToken(str(error)) from None
    raise BadToken("no key of the provider has signed it")


def _keys_for(header: Object, published: list[Object]) -> list[jwt.PyJWK]:
    """A key or an address in the token's own header is never used."""
    keys = []
    for key in published:
        is_named = "kid" not in header or header["kid"] == key.get("kid")
        if is_named and key.get("use", "sig") == "sig" and key.get("alg", header["alg"]) == header["alg"]:
            with suppress(*_MALFORMED):  # it is of another type
                keys.append(jwt.PyJWK(key, header["alg"]))
    return keys


def _claims(token: str, key: jwt.PyJWK, issuer: str, audience: str) -> Object:
    claims: Object = jwt.decode(
        token,
        key,
        [key.algorithm_name],
        {"require": ["exp", "iss", "aud", "sub"], "enforce_minimum_key_length": True},
        audience=audience,
        issuer=issuer,
        leeway=_CLOCK_SKEW,
    )
    if int(claims["exp"]) <= time.time():
        raise jwt.ExpiredSignatureError
    return claims

"""The proxy variables of the operator's environment."""

import os
import re
from urllib.parse import quote


def normalize() -> None:
    """Adds a missing scheme and escapes the user and password. HTTP clients refuse both, and quote the password."""
    for name, address in list(os.environ.items()):
        if name.lower() in ("http_proxy", "https_proxy") and address:
            scheme = found[0] if (found := re.match(r"\w+://", address)) else "http://"
            user, at, host = address.removeprefix(scheme).rpartition("@")
            os.environ[name] = scheme + quote(user, safe=":%") + at + host

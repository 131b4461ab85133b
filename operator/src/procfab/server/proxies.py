"""The proxy variables of the operator's environment."""

import os


def add_missing_schemes() -> None:
    """curl and Go take `host:port`. The HTTP clients here refuse it, in errors that would quote a password in it."""
    for name, address in list(os.environ.items()):
        if name.lower() in ("http_proxy", "https_proxy") and address and "://" not in address:
            os.environ[name] = f"http://{address}"

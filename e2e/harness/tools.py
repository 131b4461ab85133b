"""An MCP server in a pod, listed as a ToolServer. `tests/support/tool_server.py` describes its tools."""

import json
from typing import Any

from e2e.harness.api import Object
from e2e.harness.models import Endpoint, store_key
from e2e.harness.namespace import Namespace
from e2e.harness.programs import ROOT
from e2e.harness.serving import serve


class McpServer(Endpoint):
    kind = "ToolServer"

    @classmethod
    def start(cls, ns: Namespace, name: str = "kit", *, key: str | None = None, **spec: Any) -> "McpServer":
        """With a `key`, the server demands it and the ToolServer has it."""
        _, address = serve(ns, name, ROOT / "tests/support/tool_server.py", 8000, KEY=key or "")
        credential = {"credential": store_key(ns, key)} if key else {}
        return cls.create(ns, name, url=f"http://{address}:8000/mcp", **credential | spec)

    @classmethod
    def verbatim(cls, ns: Namespace, name: str, **arguments: Any) -> "McpServer":
        """A server that lists just the `tools` that it is given, however odd, and echoes each call."""
        _, address = serve(ns, name, ROOT / "tests/support/tool_server.py", 8000, VERBATIM=json.dumps(arguments))
        return cls.create(ns, name, url=f"http://{address}:8000/mcp")

    def granted(self, *globs: str) -> Object:
        """An entry for `capabilities.tools`."""
        return {"server": self.name, "allow": list(globs or ["*"])}


def oauth_credential(ns: Namespace, secret: str) -> Object:
    """Starts `tests/support/token_server.py`, and returns a `credential` for its one client."""
    client = {"client": "gateway", "secret": secret, "methods": ["post"], "scopes": ["use"]}
    _, address = serve(ns, "tokens", ROOT / "tests/support/token_server.py", 8400, ARGUMENTS=json.dumps(client))
    oauth = {"tokenURL": f"http://{address}:8400/token", "clientID": "gateway", "scopes": ["use"]}
    return store_key(ns, secret) | {"oauth": oauth}

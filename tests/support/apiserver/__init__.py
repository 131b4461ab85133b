"""A Kubernetes API server in memory. `tests/reconciler/test_api_server.py` holds it to the real one's behaviour.

It has the REST verbs, watches, the CRDs of `crds/` with their schemas and rules, tokens and RBAC. It has no schemas for
the built-in kinds, no admission policies, quotas or Pod Security, and no server-side apply or strategic merge patch.
"""

from tests.support.apiserver.errors import StatusError
from tests.support.apiserver.server import ApiServer

__all__ = ["ApiServer", "StatusError"]

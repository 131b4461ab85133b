"""A whole cluster in one thread, in virtual time: the real operator and real workers around the fake API server.

A test is written as in `e2e/`, with the same harness. It is synchronous, and the cluster runs whenever it calls the API
or sleeps. Nothing runs a container, so a handler must not block, exit, or rely on its pod's files or environment.
"""

from tests.support.simulation.cluster import Cluster
from tests.support.simulation.harness import Application, Namespace, refuse
from tests.support.simulation.servers import McpServer, Provider, oauth_credential

__all__ = ["Application", "Cluster", "McpServer", "Namespace", "Provider", "oauth_credential", "refuse"]

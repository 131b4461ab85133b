"""What tests use to act as a user of the cluster. Nothing here imports the operator."""

from e2e.harness.admission import inject_sidecar, refuse
from e2e.harness.api import Api, ApiError, Object
from e2e.harness.database import Database, on_postgres
from e2e.harness.models import Endpoint, Provider, store_key
from e2e.harness.namespace import ECHO, HOLD, Namespace
from e2e.harness.programs import ROOT, kubectl
from e2e.harness.release import Release
from e2e.harness.resources import Contract, Message, Pod, Process
from e2e.harness.tools import McpServer
from e2e.harness.waiting import eventually

__all__ = [
    "ECHO",
    "HOLD",
    "ROOT",
    "Api",
    "ApiError",
    "Contract",
    "Database",
    "Endpoint",
    "McpServer",
    "Message",
    "Namespace",
    "Object",
    "Pod",
    "Process",
    "Provider",
    "Release",
    "eventually",
    "inject_sidecar",
    "kubectl",
    "on_postgres",
    "refuse",
    "store_key",
]

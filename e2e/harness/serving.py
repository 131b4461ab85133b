"""Runs a one-file server in a pod of the operator's image, which has aiohttp and the MCP SDK."""

from pathlib import Path

from e2e.harness.api import Object, collection
from e2e.harness.namespace import Namespace
from e2e.harness.release import NAMESPACE
from e2e.harness.waiting import eventually

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def container(ns: Namespace, name: str, *command: str) -> Object:
    """One that the restricted Pod Security level admits."""
    operator = ns.api.call("GET", f"{collection('Deployment', NAMESPACE)}/procfab")["spec"]["template"]["spec"]
    return {
        "name": name,
        "image": operator["containers"][0]["image"],
        "command": command,
        "securityContext": RESTRICTED,
    }


def serve(ns: Namespace, name: str, program: Path, port: int, **env: str) -> tuple[str, str]:
    """Returns the pod's path and its address, once it listens. The program is started again if it exits."""
    server = container(ns, name, "python", "-c", program.read_text()) | {
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
    }
    spec = {"containers": [server], "volumes": [{"name": "tmp"}], "terminationGracePeriodSeconds": 0}
    pod = ns.create("Pod", name, spec=spec)

    def address() -> str | None:
        status = ns.api.call("GET", pod)["status"]
        return status["podIP"] if any(each["ready"] for each in status.get("containerStatuses", ())) else None

    return pod, eventually(address, f"{name} to listen")

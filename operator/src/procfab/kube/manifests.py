"""The objects that the operator creates, as plain data."""

import json
from dataclasses import dataclass

from procfab.kube import policies, tls
from procfab.model import kinds, names
from procfab.model.contract import ContractSpec, Secret
from procfab.model.fields import Object
from procfab.model.records import Pod, Process
from procfab.model.settings import Settings
from procfab.model.worker import EnvVar, Workspace
from procfab.rules import resources

_IDENTITY = "/var/run/secrets/procfab.dev"
_HOME = "/home/worker"
_WRITABLE = (_HOME, "/tmp", "/dev/shm", "/dev/mqueue")  # in a pod with no workspace and no command
_SHARED = "/procfab"  # between a command and the runtime; runners/command.py in the worker describes it
# The runtime's proxy adds the pod's token, which rotates. The keys only satisfy SDKs that insist on one.
_PROXY = "127.0.0.1:15071"
_SURROUNDINGS = {
    "HOME": _HOME,
    "PROCFAB_MCP_URL": f"http://{_PROXY}/mcp",
    "OPENAI_BASE_URL": f"http://{_PROXY}/openai/v1",
    "OPENAI_API_KEY": "unused",
    "ANTHROPIC_BASE_URL": f"http://{_PROXY}/anthropic",
    "ANTHROPIC_API_KEY": "unused",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would send every prompt to its maker
}
_GRACE_SECONDS = 3  # the worker leaves at once; this is for sidecars


@dataclass(frozen=True)
class Owner:
    """Whose a pod is: its process's, or while it is warm its contract's."""

    kind: kinds.Kind
    name: str
    uid: str


def owned_by(kind: kinds.Kind, name: str, uid: str | None) -> list[Object]:
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
    return [owner | {"controller": True, "blockOwnerDeletion": kind is not kinds.CONTRACT}]


def ownership(owner: Owner, pod: Pod) -> Object:
    labels = {names.MANAGED_BY_LABEL: names.MANAGER, names.CONTRACT_LABEL: pod.contract}
    return {
        "labels": labels | ({names.PROCESS_LABEL: owner.name} if owner.kind is kinds.PROCESS else {}),
        "ownerReferences": owned_by(owner.kind, owner.name, owner.uid),
    }


def _metadata(owner: Owner, pod: Pod) -> Object:
    return {"namespace": pod.namespace, "name": pod.name} | ownership(owner, pod)


def child(process: Process, parent: Process, input: bytes | None) -> Object:
    spec = process.spec.model_dump(mode="json", exclude_defaults=True)
    return {
        "metadata": {
            "namespace": process.namespace,
            "name": process.name,
            "labels": {
                names.CONTRACT_LABEL: process.contract,
                names.PARENT_LABEL: parent.name,
                names.ROOT_LABEL: process.root_name,
            },
            "annotations": {names.ID_ANNOTATION: process.id},
            "ownerReferences": owned_by(kinds.PROCESS, parent.name, parent.uid),
        },
        "spec": spec if input is None else spec | {"input": json.loads(input)},
    }


def account(owner: Owner, pod: Pod) -> Object:
    """It must exist before its pod, so the pod's owner has it until the pod can."""
    return {"metadata": _metadata(owner, pod)}


def _claim_name(owner: Owner) -> str:
    return f"{owner.name}-workspace-{owner.uid[-8:]}"  # a re-created process starts empty


def claim(owner: Owner, pod: Pod, workspace: Workspace) -> Object:
    return {
        "metadata": _metadata(owner, pod) | {"name": _claim_name(owner)},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": workspace.storage_class_name,
            "resources": {"requests": {"storage": workspace.size}},
        },
    }


def worker_pod(owner: Owner, pod: Pod, spec: ContractSpec, settings: Settings) -> Object:
    worker = spec.worker
    volumes = _volumes(owner, spec)
    metadata = _metadata(owner, pod)
    metadata["labels"] = worker.labels | metadata["labels"] | policies.pod_labels(spec)
    metadata["annotations"] = {"kubectl.kubernetes.io/default-container": "worker"} | worker.annotations
    mounts = [{"name": name, **mount} for name, _, mount in volumes]
    placement = {
        "image_pull_secrets",
        "node_selector",
        "tolerations",
        "affinity",
        "runtime_class_name",
        "priority_class_name",
    }
    return {
        "metadata": metadata,
        "spec": {
            "serviceAccountName": pod.name,
            "restartPolicy": "Never",
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": worker.run_as_user,
                "runAsGroup": worker.run_as_user,
                "fsGroup": worker.run_as_user,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **_containers(spec, settings, mounts),
            "volumes": [{"name": name, **source} for name, source, _ in volumes],
            **worker.model_dump(include=placement, exclude_defaults=True),
        },
    }


def _containers(spec: ContractSpec, settings: Settings, mounts: list[Object]) -> Object:
    """One container for the runtime with the user's code in it, or for a `command`, one for each.

    The runtime is then no sidecar: Kubernetes would stop it when the command exits, with the answer yet to be sent.
    """
    worker = spec.worker
    kernel = {"PROCFAB_URL": settings.kernel_url, "PROCFAB_TOKEN_FILE": f"{_IDENTITY}/token", "PROCFAB_PROXY": _PROXY}
    if settings.tls_folder:
        kernel["PROCFAB_CA"] = tls.authority(settings.tls_folder)
    if worker.reuse == "Siblings":
        kernel["PROCFAB_SCRATCH"] = ":".join(_WRITABLE)
    ours = {
        "name": "worker",
        "image": settings.worker.image,
        "imagePullPolicy": settings.worker.image_pull_policy,
        "command": ["procfab-worker"],
        "resources": settings.worker.resources.wire(),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    theirs = ours | {
        "image": worker.image or settings.worker.image,
        "imagePullPolicy": worker.image_pull_policy or (None if worker.image else settings.worker.image_pull_policy),
        "resources": resources.in_force(spec.constraints.resources, settings.worker.resources).wire(),
    }
    if not worker.command:
        env = _environment(spec, kernel | _SURROUNDINGS, worker.env)
        return {"containers": [theirs | {"env": env, "volumeMounts": mounts}]}

    def mounted(*prefixes: str) -> list[Object]:
        return [mount for mount in mounts if mount["name"].startswith(prefixes)]

    bin = f"{_SHARED}/bin"
    files = {"PROCFAB_INPUT": f"{_SHARED}/input.json", "PROCFAB_RESULT": f"{_SHARED}/result.json"}
    prepare = {"name": "prepare", "command": ["procfab-worker", "prepare", _SHARED], "volumeMounts": mounted("shared")}
    runtime = {  # it has the secrets only to mask them
        "env": _environment(spec, kernel | {"PROCFAB_SHARED": _SHARED}, []),
        "volumeMounts": mounted("identity", "shared", "secret-"),
    }
    command = {
        "name": names.COMMAND_CONTAINER,
        # With -p, bash takes no functions, options or start-up file from the environment.
        "command": [f"{bin}/loader", "--library-path", bin, f"{bin}/bash", "-p", f"{bin}/launch.bash", _SHARED],
        "args": worker.command,
        "env": _environment(spec, files | _SURROUNDINGS, worker.env),
        "volumeMounts": [mount for mount in mounts if mount["name"] != "identity"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {"initContainers": [ours | prepare], "containers": [ours | runtime, theirs | command]}


def _environment(spec: ContractSpec, own: dict[str, str], variables: list[EnvVar]) -> list[Object]:
    secrets = [
        {"name": secret.env, "valueFrom": {"secretKeyRef": {"name": secret.name, "key": secret.key}}}
        for secret in spec.capabilities.secrets
        if secret.env
    ]
    given = [*secrets, *(variable.wire() for variable in variables)]
    taken = {variable["name"] for variable in given}
    return [{"name": name, "value": value} for name, value in own.items() if name not in taken] + given


def _volumes(owner: Owner, spec: ContractSpec) -> list[tuple[str, Object, Object]]:
    """Each volume's name, source and mount."""
    token = {"serviceAccountToken": {"audience": names.WORKER_AUDIENCE, "expirationSeconds": 3600, "path": "token"}}
    volumes: list[tuple[str, Object, Object]] = [
        ("identity", {"projected": {"sources": [token]}}, {"mountPath": _IDENTITY, "readOnly": True}),
        ("home", {"emptyDir": {}}, {"mountPath": _HOME}),
        ("tmp", {"emptyDir": {}}, {"mountPath": "/tmp"}),
    ]
    if spec.worker.command:
        volumes.append(("shared", {"emptyDir": {}}, {"mountPath": _SHARED}))
    if spec.worker.workspace:
        source = {"persistentVolumeClaim": {"claimName": _claim_name(owner)}}
        volumes.append(("workspace", source, {"mountPath": "/workspace"}))
    files = [secret for secret in spec.capabilities.secrets if secret.path]
    return volumes + [_secret_file(f"secret-{n}", secret) for n, secret in enumerate(files)]


def _secret_file(name: str, secret: Secret) -> tuple[str, Object, Object]:
    source = {"secretName": secret.name, "items": [{"key": secret.key, "path": "value"}], "defaultMode": 0o440}
    return name, {"secret": source}, {"mountPath": secret.path, "subPath": "value", "readOnly": True}

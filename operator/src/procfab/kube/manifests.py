"""The objects that the operator creates, as plain data."""

import json
from dataclasses import dataclass

from procfab.kube import policies, tls
from procfab.model import kinds, names
from procfab.model.contract import ContractSpec, Secret
from procfab.model.fields import Object
from procfab.model.records import Pod, Process
from procfab.model.settings import Settings, WorkerSettings
from procfab.model.worker import USER, EnvVar, Resources, Worker, Workspace
from procfab.rules import resources

_IDENTITY = "/var/run/secrets/procfab.dev"
_HOME = "/home/worker"
_WRITABLE = (_HOME, "/tmp", "/dev/shm", "/dev/mqueue")  # in a pod with no workspace and no command
_WORKSPACE = "/workspace"
_SHELL = "127.0.0.1:15073"  # where the runtime finds the shell's container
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
_HOSTS_PROXY = "127.0.0.1:15072"
_DIRECT = "localhost,127.0.0.1,kubernetes.default.svc,$(KUBERNETES_SERVICE_HOST)"
_THROUGH_PROXY = {
    spell(name): value
    for name, value in (
        ("http_proxy", f"http://{_HOSTS_PROXY}"),
        ("https_proxy", f"http://{_HOSTS_PROXY}"),
        ("no_proxy", _DIRECT),
    )
    for spell in (str.upper, str.lower)
}
_GRACE_SECONDS = 3  # the worker leaves at once; this is for sidecars
_ANNOTATIONS = {
    "kubectl.kubernetes.io/default-container": "worker",
    # Or its emptyDirs and its unknown controller would keep the node. An evicted turn resumes in another pod.
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
}
_PLACEMENT = {"node_selector", "tolerations", "affinity", "runtime_class_name", "priority_class_name"}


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


def users_labels(spec: ContractSpec, settings: Settings) -> dict[str, str]:
    """Only for objects in the pod's own namespace: a label on a ClusterRole can aggregate it."""
    return settings.worker.labels | spec.worker.labels


def _metadata(owner: Owner, pod: Pod, spec: ContractSpec, settings: Settings) -> Object:
    ours = ownership(owner, pod)
    return ours | {
        "namespace": pod.namespace,
        "name": pod.name,
        "labels": users_labels(spec, settings) | ours["labels"],
    }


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


def account(owner: Owner, pod: Pod, spec: ContractSpec, settings: Settings) -> Object:
    """It must exist before its pod, so the pod's owner has it until the pod can."""
    annotations = settings.worker.account_annotations
    return {"metadata": _metadata(owner, pod, spec, settings) | ({"annotations": annotations} if annotations else {})}


def _claim_name(owner: Owner) -> str:
    return f"{owner.name}-workspace-{owner.uid[-8:]}"  # a re-created process starts empty


def claim(owner: Owner, pod: Pod, spec: ContractSpec, settings: Settings, workspace: Workspace) -> Object:
    return {
        "metadata": _metadata(owner, pod, spec, settings) | {"name": _claim_name(owner)},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": workspace.storage_class_name,
            "resources": {"requests": {"storage": workspace.size}},
        },
    }


def worker_pod(owner: Owner, pod: Pod, spec: ContractSpec, settings: Settings, limit_ranges: list[Object]) -> Object:
    volumes = _volumes(owner, spec)
    metadata = _metadata(owner, pod, spec, settings)
    metadata["labels"] |= policies.pod_labels(spec)
    metadata["annotations"] = _ANNOTATIONS | settings.worker.annotations | spec.worker.annotations
    mounts = [{"name": name, **mount} for name, _, mount in volumes]
    return {
        "metadata": metadata,
        "spec": {
            "serviceAccountName": pod.name,
            "restartPolicy": "Never",
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
            "securityContext": _security_context(spec.worker, settings.worker),
            **_containers(spec, settings, mounts, limit_ranges),
            "volumes": [{"name": name, **source} for name, source, _ in volumes],
            **_placement(spec.worker, settings.worker),
        },
    }


def _security_context(worker: Worker, defaults: WorkerSettings) -> Object:
    context = {
        "runAsNonRoot": True,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    if defaults.sets_user or worker.run_as_user != USER:
        context |= dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), worker.run_as_user)
    return context


def _placement(worker: Worker, defaults: WorkerSettings) -> Object:
    placement = defaults.model_dump(include=_PLACEMENT, exclude_defaults=True)
    placement |= worker.model_dump(include=_PLACEMENT, exclude_defaults=True)
    if secrets := dict.fromkeys([*worker.image_pull_secrets, *defaults.image_pull_secrets]):
        placement["imagePullSecrets"] = [secret.wire() for secret in secrets]
    return placement


def _containers(spec: ContractSpec, settings: Settings, mounts: list[Object], limit_ranges: list[Object]) -> Object:
    """One container for the runtime with the user's code in it, or for a `command` or a shell, one for each.

    The runtime is then no sidecar: Kubernetes would stop it when the command exits, with the answer yet to be sent.
    """
    worker = spec.worker
    kernel = {"PROCFAB_URL": settings.kernel_url, "PROCFAB_TOKEN_FILE": f"{_IDENTITY}/token", "PROCFAB_PROXY": _PROXY}
    if settings.tls_folder:
        kernel["PROCFAB_CA"] = tls.authority(settings.tls_folder)
    if spec.capabilities.hosts:
        kernel |= {"PROCFAB_HOSTS_PROXY": _HOSTS_PROXY, "PROCFAB_EGRESS_PROXY": settings.network.egress_proxy_address}
    if worker.reuse == "Siblings":
        kernel["PROCFAB_SCRATCH"] = ":".join((*_WRITABLE, _WORKSPACE) if spec.prepares_workspace else _WRITABLE)
    contracts_own = resources.of_worker(spec.constraints.resources, settings.worker.resources)
    ours = {
        "name": "worker",
        "image": settings.worker.image,
        "imagePullPolicy": settings.worker.image_pull_policy,
        "command": ["procfab-worker"],
        "resources": _of_runtime(worker, settings.worker.resources, contracts_own, limit_ranges).wire(),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    theirs = ours | {
        "image": worker.image or settings.worker.image,
        "imagePullPolicy": worker.image_pull_policy or (None if worker.image else settings.worker.image_pull_policy),
        "resources": contracts_own.wire(),
    }
    if not spec.has_runtime_apart:
        env = _environment(spec, kernel | _SURROUNDINGS, worker.env)
        return {"containers": [theirs | {"env": env, "volumeMounts": mounts}]}

    def mounted(*prefixes: str) -> list[Object]:
        return [mount for mount in mounts if mount["name"].startswith(prefixes)]

    if spec.capabilities.shell:  # the two share no volume that can be written
        beside = {
            "env": _environment(spec, kernel | {"PROCFAB_SHELL": _SHELL}, []),
            "volumeMounts": mounted("identity", "runtime-tmp", "secret-"),
        }
        shell = {
            "name": names.SHELL_CONTAINER,
            "command": ["procfab-worker", "shell", _SHELL],
            "env": _environment(spec, _SURROUNDINGS, worker.env),
            "volumeMounts": mounted("home", "tmp", "workspace", "secret-"),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        return {"containers": [ours | beside, theirs | shell]}

    checks_out = bool(spec.context.repositories)
    for_git = [
        variable for variable in worker.env if checks_out and variable.name.startswith(("GIT_SSL_", "GIT_USERNAME"))
    ]
    bin = f"{_SHARED}/bin"
    files = {"PROCFAB_INPUT": f"{_SHARED}/input.json", "PROCFAB_RESULT": f"{_SHARED}/result.json"}
    files["PROCFAB_OUTPUTS"] = f"{_SHARED}/outputs"
    prepare = {"name": "prepare", "command": ["procfab-worker", "prepare", _SHARED], "volumeMounts": mounted("shared")}
    runtime = {  # it has the secrets to mask them, and to check repositories out
        "env": _environment(spec, kernel | {"PROCFAB_SHARED": _SHARED}, for_git),
        "volumeMounts": mounted("identity", "shared", "secret-") + (mounted("workspace") if checks_out else []),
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


def _of_runtime(worker: Worker, defaults: Resources, command: Resources, limit_ranges: list[Object]) -> Resources:
    wanted = resources.of_worker(Resources(), defaults)
    return resources.in_force(worker.runtime_resources, resources.within(limit_ranges, wanted, beside=command))


def _environment(spec: ContractSpec, own: dict[str, str], variables: list[EnvVar]) -> list[Object]:
    secrets = [
        {"name": secret.env, "valueFrom": {"secretKeyRef": {"name": secret.name, "key": secret.key}}}
        for secret in spec.capabilities.secrets
        if secret.env
    ]
    given = [*secrets, *(variable.wire() for variable in variables)]
    taken = {variable["name"] for variable in given}
    own = own | (_THROUGH_PROXY if spec.capabilities.hosts else {})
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
        volumes.append(("workspace", source, {"mountPath": _WORKSPACE}))
    elif spec.prepares_workspace:
        volumes.append(("workspace", {"emptyDir": {}}, {"mountPath": _WORKSPACE}))
    if spec.capabilities.shell:
        volumes.append(("runtime-tmp", {"emptyDir": {}}, {"mountPath": "/tmp"}))
    files = [secret for secret in spec.capabilities.secrets if secret.path]
    return volumes + [_secret_file(f"secret-{n}", secret) for n, secret in enumerate(files)]


def _secret_file(name: str, secret: Secret) -> tuple[str, Object, Object]:
    source = {"secretName": secret.name, "items": [{"key": secret.key, "path": "value"}], "defaultMode": 0o440}
    return name, {"secret": source}, {"mountPath": secret.path, "subPath": "value", "readOnly": True}

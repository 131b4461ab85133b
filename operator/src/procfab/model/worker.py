"""`spec.worker` of a TaskContract: the code that runs, and the pod around it."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from procfab.model.fields import (
    AnyObject,
    DataKey,
    Duration,
    Model,
    ObjectName,
    Positive,
    PositiveDuration,
    Quantity,
    cel,
)
from procfab.model.parameters import Parameters

USER = 65532  # of the standard images

EnvName = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$",
        max_length=253,
        json_schema_extra=cel(("!self.startsWith('PROCFAB_')", "names that start with PROCFAB_ are reserved")),
    ),
]
_LABELS = cel(
    (
        "self.all(k, !k.startsWith('procfab.dev/') && k != 'app.kubernetes.io/managed-by')",
        "procfab.dev/ labels and app.kubernetes.io/managed-by are reserved",
    )
)
_ANNOTATIONS = cel(
    ("self.all(k, !k.startsWith('procfab.dev/'))", "procfab.dev/ annotations are reserved"),
    (
        "self.all(k, !k.startsWith('container.apparmor.security.') && !k.startsWith('container.seccomp.security.')"
        " && !k.startsWith('seccomp.security.'))",
        "annotations cannot change a worker's security profile",
    ),
)


class KeyRef(Model):
    name: ObjectName
    """The object's name."""
    key: DataKey
    """The key within it."""


class FieldRef(Model):
    field_path: str = Field(max_length=400)
    """A field of the pod, such as `spec.nodeName`."""


class EnvSource(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(("has(self.configMapKeyRef) != has(self.fieldRef)", "set configMapKeyRef or fieldRef"))
    )

    config_map_key_ref: KeyRef | None = None
    """A key of a ConfigMap in this namespace."""
    field_ref: FieldRef | None = None
    """A field of the pod."""


class EnvVar(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(("!has(self.value) || !has(self.valueFrom)", "set value or valueFrom, not both"))
    )

    name: EnvName
    """The variable's name."""
    value: str | None = None
    """Its value. As in any pod, `$(NAME)` is replaced by an earlier variable."""
    value_from: EnvSource | None = None
    """Where its value comes from. Secrets belong in `capabilities.secrets`."""


class PullSecret(Model):
    name: ObjectName
    """A Secret in this namespace."""


class Toleration(Model):
    key: str | None = None
    """The taint's key; unset, with `Exists`, matches every taint."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the value is compared; default `Equal`."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect; unset matches every effect."""
    toleration_seconds: int | None = None
    """How long the pod stays on a node with a `NoExecute` taint."""


class Resources(Model):
    requests: dict[str, Quantity] = Field({}, max_length=16)
    """As in a container."""
    limits: dict[str, Quantity] = Field({}, max_length=16)
    """As in a container."""


class Workspace(Model):
    size: Quantity
    """The volume's size, such as `1Gi`."""
    storage_class_name: ObjectName | None = None
    """Default: the cluster's default class."""


AgentTool = Literal[
    "ask_person",
    "set_alarm",
    "cancel_alarm",
    "poll",
    "load_document",
    "shell",
    "read_file",
    "write_file",
    "edit_file",
    "attach_file",
    "kube_list",
    "kube_get",
    "kube_logs",
    "kube_events",
    "kube_create",
    "kube_patch",
    "kube_update",
    "kube_delete",
]


class Agent(Model):
    parameters: Parameters = Field({})
    """Options for each of its model calls, as `ctx.chat` takes them, such as `temperature`."""
    without: list[AgentTool] = Field([], max_length=32)
    """The built-in tools to leave out. `cancel_alarm` goes with `set_alarm`."""
    patience: Duration = "5m"
    """How long it waits for a provider that is unavailable, but at most half of the time to its deadline."""


class Worker(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "[has(self.script), has(self.handler), has(self.command)].filter(x, x).size() <= 1",
                "set only one of script, handler and command",
            ),
            (
                "!has(self.agent) || !(has(self.script) || has(self.handler) || has(self.command))",
                "agent is for the built-in agent, which does not run beside script, handler or command",
            ),
            (
                "!has(self.workspace) || !has(self.warm) || self.warm == 0",
                "a warm pod cannot have a process's workspace",
            ),
            (
                "!has(self.reuse) || self.reuse == 'None' || !(has(self.workspace) || has(self.command))",
                "a pod with a workspace or a command serves one process, so it cannot have reuse",
            ),
        )
    )

    image: str | None = Field(None, pattern=r"^\S+$", max_length=512)
    """For `command`, any image; otherwise one with `procfab-worker` installed. Default: the chart's worker image."""
    script: str | None = Field(None, min_length=1, max_length=256 * 1024)
    """Python source that defines `on_input`."""
    handler: str | None = Field(None, pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$", max_length=253)
    """A Python module in the image that defines `on_input`, such as `my.module`."""
    command: list[Annotated[str, Field(max_length=100_000, pattern=r"^[^\x00]*$")]] | None = Field(
        None, min_length=1, max_length=100
    )
    """A program in the image, and its arguments. It reads the file `$PROCFAB_INPUT`, and answers in the file
    `$PROCFAB_RESULT` or on standard output. As in any pod, `$(NAME)` is replaced by a variable, and `$$` by `$`."""
    runtime_resources: Resources = Resources()
    """For the containers that the operator adds beside a `command` or a shell. What it leaves out comes from the
    chart's `worker.resources`, fitted to the namespace's LimitRanges."""
    agent: Agent = Agent()
    """Settings of the built-in agent."""
    warm: int = Field(0, ge=0, le=1000)
    """Unclaimed pods kept ready, within `maxPods`. They hold `secrets`, but no rights until a process claims one."""
    reuse: Literal["None", "Siblings"] = "None"
    """With Siblings, children of one request may follow each other in a pod, which is cleaned in between. They then
    share a ServiceAccount, and are not a security boundary to each other."""
    max_pods: Positive | None = None
    """Pods of this contract at once; further work queues. A change applies at once. The chart sets the default."""
    idle_timeout: Duration = "60s"
    """How long a pod is kept after its last work."""
    start_timeout: PositiveDuration = "5m"
    """A pod that cannot start is a failed attempt (`StartFailed`) after this."""
    workspace: Workspace | None = None
    """A volume for each process, at /workspace, that outlives its pods."""
    env: list[EnvVar] = Field([], max_length=100)
    """Environment variables."""
    run_as_user: int = Field(USER, ge=1, le=2**31 - 1)
    """The user and group that the worker runs as; never root. On OpenShift, the default leaves the choice to it."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """As in a pod."""
    image_pull_secrets: list[PullSecret] = Field([], max_length=20)
    """As in a pod, beside those of the chart's `worker.imagePullSecrets`."""
    labels: dict[str, str] = Field({}, max_length=64, json_schema_extra=_LABELS)
    """Further labels for the pod, and for its ServiceAccount, claim, Role and RoleBinding in this namespace."""
    annotations: dict[str, str] = Field({}, max_length=64, json_schema_extra=_ANNOTATIONS)
    """Annotations for the pod."""
    node_selector: dict[str, str] = Field({}, max_length=64)
    """As in a pod."""
    tolerations: list[Toleration] = Field([], max_length=64)
    """As in a pod."""
    affinity: AnyObject | None = None
    """As in a pod. The API server checks it when the pod is created."""
    runtime_class_name: ObjectName | None = None
    """As in a pod."""
    priority_class_name: ObjectName | None = None
    """As in a pod."""

"""`procfab-store` in the operator's pod, as docs/store.md has it."""

from e2e.harness.programs import kubectl
from e2e.harness.release import NAMESPACE

MAINTENANCE = {"store": {"maintenance": True}}
SERVICE = {"store": {"maintenance": None}}


def in_operator(*command: str, stdin: str = "") -> str:
    return kubectl("-n", NAMESPACE, "exec", *(["-i"] if stdin else []), "deploy/procfab", "--", *command, stdin=stdin)


def back_up(*options: str) -> str:
    return in_operator("procfab-store", "backup", *options)


def restore(backup: str, *options: str) -> None:
    in_operator("procfab-store", "restore", *options, stdin=backup)

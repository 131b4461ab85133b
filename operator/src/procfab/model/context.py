"""The repositories and the skills of `spec.context`."""

from pydantic import ConfigDict, Field

from procfab.model.fields import Model, ObjectName, cel

_FOLDER = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"


class Repository(Model):
    url: str = Field(
        pattern=r"^https?://[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?(/[A-Za-z0-9_.~%+/-]*)?$", max_length=1000
    )
    """Its address, by http or https and with no credential. A secret with env `GIT_TOKEN` gives access."""
    ref: str | None = Field(None, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./+@-]*$", max_length=255)
    """A branch, a tag or a commit's whole hash. Default: its default branch."""
    path: str = Field(pattern=rf"^{_FOLDER}(/{_FOLDER})*$", max_length=255)
    """Its folder in /workspace. No part of it starts with a dot."""


class Skill(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(("has(self.path) != has(self.configMap)", "set either path or configMap"))
    )

    path: str | None = Field(None, pattern=r"^[^\x00-\x1f]+$", max_length=1000)
    """A folder with a SKILL.md, or a folder of such folders: from /workspace, or an absolute one in the image."""
    config_map: ObjectName | None = None
    """A ConfigMap in this namespace, whose keys are the files of one skill."""

"""AgentProcess, one run of a contract, and AgentMessage, a request to it."""

from enum import StrEnum

from pydantic import ConfigDict, Field

from procfab.model.contract import Budget
from procfab.model.fields import AnyJson, Duration, Model, Name, PositiveDuration, ShallowJson, cel, immutable


class ProcessType(StrEnum):
    EPHEMERAL = "Ephemeral"
    SCOPED = "Scoped"
    SPECIALIST = "Specialist"
    REVIEWER = "Reviewer"
    RECOVERY = "Recovery"

    @property
    def takes_messages(self) -> bool:
        return self in (ProcessType.SCOPED, ProcessType.SPECIALIST)


class Schedule(Model):
    cron: str = Field(pattern=r"^\s*(@[a-z]+|@every\s+\S+|\S+(\s+\S+){4})\s*$", max_length=200)
    """As in a CronJob: five fields, a word such as `@daily`, or an interval such as `@every 90m`."""
    time_zone: str = Field("UTC", pattern=r"^[A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+)*$", max_length=64)
    """An IANA zone, such as `Europe/Oslo`."""
    input: ShallowJson = None
    """The input of each tick's request."""


_RESIDENT = "(self.type == 'Specialist' || (has(self.resident) && self.resident))"


class ProcessSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            (f"self.type in ['Scoped', 'Specialist'] || !{_RESIDENT}", "resident needs type: Scoped"),
            (f"!has(self.schedule) || {_RESIDENT}", "schedule needs a resident: set type: Scoped and resident: true"),
            (
                f"!has(self.expireAfterIdle) || {_RESIDENT}",
                "expireAfterIdle needs a resident: set type: Scoped and resident: true",
            ),
        )
    )

    contract: Name = Field(json_schema_extra=immutable("contract"))
    """The TaskContract to run, in this namespace."""
    type: ProcessType = Field(ProcessType.EPHEMERAL, json_schema_extra={**immutable("type"), "x-default": "Ephemeral"})
    """Scoped takes messages, and Specialist takes messages and asks. The other types take only their input."""
    input: AnyJson = None
    """Any JSON: the first request. Immutable."""
    resident: bool = False
    """Whether a Scoped process stays for the next request. A Specialist always does."""
    idle_timeout: Duration | None = None
    """How long a pod is kept after its last work. Overrides the contract's."""
    expire_after_idle: PositiveDuration | None = None
    """A resident succeeds after this long without a request."""
    schedule: Schedule | None = None
    """Sends a resident a request at set times. A tick is skipped while the previous tick is open."""
    model: Name | None = None
    """Which of the contract's models is the default."""
    budget: Budget = Budget()
    """Lowers the contract's budget for each request. A lower figure also binds those that have started."""
    suspend: bool = False
    """While true, the process takes no turns and has no pod. Deadlines stop meanwhile."""
    terminate: bool = False
    """Ends the process and its descendants."""
    ttl_after_finished: Duration | None = None
    """Deletes the object this long after it ends. A GitOps tool would create and run it again."""

    @property
    def is_long_lived(self) -> bool:
        return self.resident or self.type is ProcessType.SPECIALIST


class MessageSpec(Model):
    process: Name = Field(json_schema_extra=immutable("process"))
    """The AgentProcess to ask, in this namespace. It need not exist yet."""
    input: AnyJson = None
    """Any JSON. Immutable."""
    ttl_after_finished: Duration | None = None
    """Deletes the object this long after it is answered. A GitOps tool would create and send it again."""

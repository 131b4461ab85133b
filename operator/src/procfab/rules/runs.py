"""How a run stands, in one word for a person who looks over many."""

from enum import StrEnum

from procfab.model.reasons import Cause, Phase, Reason


class RunState(StrEnum):
    WAITING = "waiting"
    ACTIVE = "active"
    IDLE = "idle"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


def state_of(phase: Phase, cause: Cause, last_outcome: Cause | None, *, waits_for_a_person: bool) -> RunState:
    if waits_for_a_person:
        return RunState.WAITING
    if phase is Phase.IDLE:
        return RunState.FAILED if last_outcome and _is_failure(last_outcome.phase, last_outcome) else RunState.IDLE
    if not phase.final:
        return RunState.ACTIVE
    if phase is Phase.SUCCEEDED:
        return RunState.SUCCEEDED
    return RunState.FAILED if _is_failure(phase, cause) else RunState.STOPPED


def _is_failure(phase: Phase, cause: Cause) -> bool:
    return phase is Phase.FAILED or cause.reason in (Reason.BUDGET_EXCEEDED, Reason.DEADLINE_EXCEEDED)

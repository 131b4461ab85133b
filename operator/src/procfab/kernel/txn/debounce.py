"""Changes that come many times a second and call for nothing but a new status, so that one pass can serve many."""

from procfab.model.reasons import Phase
from procfab.model.records import Call, Entry, MailboxEvent, Pod, Process, Record, Request

Changes = dict[Record, set[str]]  # the columns of each record

# What a resident's turn changes. Anything else may need the reconciler at once: a pod, a child, an earlier `wake_at`.
_OF_A_TURN = {
    Process: {
        *("phase", "cause", "turn", "idle_since", "self_wakes"),
        *("attempts", "limits", "usage", "last_request", "last_answered"),
    },
    Pod: {"idle_since"},
}


def is_only_usage(changes: Changes) -> bool:
    return all(columns == {"usage"} for record, columns in changes.items() if not isinstance(record, Call | Entry))


def is_only_a_turn(changes: Changes, processes: list[Process]) -> bool:
    """A message came to a resident that has its pod, or its turn began or ended. An AgentMessage never waits."""
    return (
        any(isinstance(record, MailboxEvent) for record in changes)
        and all(process.spec.is_long_lived and process.phase in (Phase.RUNNING, Phase.IDLE) for process in processes)
        and all(_belongs_to_a_turn(record, columns) for record, columns in changes.items())
    )


def is_a_turn_taken(changes: Changes) -> bool:
    return any(isinstance(record, MailboxEvent) and "begun" in columns for record, columns in changes.items())


def _belongs_to_a_turn(record: Record, columns: set[str]) -> bool:
    if isinstance(record, Request):
        return record.message is None
    return isinstance(record, MailboxEvent | Entry) or columns <= _OF_A_TURN.get(type(record), set())

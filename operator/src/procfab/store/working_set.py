"""The records that a transaction has in memory, and the queries that they are enough to answer.

Once all the rows that pass some filters have been loaded, so have all that pass those filters and further ones. That
stays true as they change, since a row is one object for the whole transaction.
"""

from collections import defaultdict
from typing import cast

from procfab.model.records import Alarm, Call, Decision, Entry, MailboxEvent, Pod, Process, Record, Request
from procfab.store.filters import SET, Filters, passing
from procfab.store.rows import R

# What the rules look at, of the rows that name a process. If there are few, they are loaded together.
OPEN_ROWS: dict[type[Record], Filters] = {
    Request: {"finished_at": None},
    MailboxEvent: {},
    Pod: {},
    Decision: {"closed_at": None},
    Alarm: {},
    Entry: {"due_at": SET},
    Call: {},
}
FEW = 8
# The columns that hold the id of another row of the same tree of processes, or of a row at the other end of an ask.
REFERENCES = frozenset(
    {"process", "request", "parent", "parent_request", "root_request", "turn", "entry", "target", "blocked_on"}
)
_REFERRED_TO = (Process, Request, MailboxEvent, Entry)


class WorkingSet:
    def __init__(self) -> None:
        self.records: dict[type[Record], dict[str, Record]] = defaultdict(dict)
        self._complete: dict[type[Record], dict[str, list[Filters]]] = defaultdict(dict)  # by their first text
        self._new: set[str] = set()  # ids that no row of the database can refer to

    def note_complete(self, kind: type[Record], filters: Filters) -> None:
        for value in filters.values():
            if type(value) is str:
                self._complete[kind].setdefault(value, []).append(filters)
                return

    def note_new(self, record: Record) -> None:
        if isinstance(record, _REFERRED_TO):
            self._new.add(record.id)

    def forget_complete(self, kind: type[Record]) -> None:
        """Rows that are not loaded have changed."""
        self._complete.pop(kind, None)

    def answer(self, kind: type[R], filters: Filters) -> list[R] | None:
        """In no order. None if the database must be asked."""
        complete, given = self._complete[kind], filters.items()
        for column, value in given:
            if type(value) is str:
                for each in complete.get(value, ()):
                    if each.items() <= given:
                        return self._passing(kind, filters)
                if value in self.records[kind] if column == "id" else value in self._new and column in REFERENCES:
                    return self._passing(kind, filters)
        return None

    def with_process(self, kind: type[Record], filters: Filters) -> Filters | None:
        """The same query in the terms of `OPEN_ROWS`, if it is for a part of them."""
        if kind not in OPEN_ROWS or not OPEN_ROWS[kind].items() <= filters.items():
            return None
        if type(filters.get("process")) is str:
            return filters
        request = self.records[Request].get(cast(str, filters.get("request")))
        return {"process": cast(Request, request).process, **filters} if request else None

    def _passing(self, kind: type[R], filters: Filters) -> list[R] | None:
        return cast("list[R] | None", passing(self.records[kind].values(), filters))

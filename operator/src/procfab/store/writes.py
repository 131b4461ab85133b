"""The writes that a transaction holds back. However often a row has changed, it takes one statement."""

from collections import defaultdict
from collections.abc import Collection

from procfab.model.records import Record
from procfab.store.connection import Statement
from procfab.store.rows import layout

Kind = type[Record]


class HeldWrites:
    """No two of its statements concern the same row, so they may run in any order."""

    def __init__(self) -> None:
        self._added: dict[Kind, dict[Record, None]] = defaultdict(dict)
        self._changed: dict[Kind, dict[Record, set[str]]] = defaultdict(dict)
        self._removed: dict[Kind, set[str]] = defaultdict(set)
        self._given: dict[Kind, dict[str, Statement]] = defaultdict(dict)

    def add(self, record: Record) -> None:
        self._added[type(record)][record] = None

    def change(self, record: Record, column: str) -> bool:
        """Returns whether that takes a further statement."""
        kind = type(record)
        if record in self._added[kind]:
            return False
        if columns := self._changed[kind].get(record):
            columns.add(column)
            return False
        self._changed[kind][record] = {column}
        return True

    def remove(self, record: Record) -> None:
        kind = type(record)
        self._changed[kind].pop(record, None)
        if self._added[kind].pop(record, True):
            self._removed[kind].add(record.id)

    def give(self, kind: Kind, id: str, statement: Statement) -> None:
        self._given[kind][id] = statement

    def replaces(self, kind: Kind, id: str) -> bool:
        """Whether the row that the database has is no longer to be read, or written again."""
        return id in self._removed[kind] or id in self._given[kind]

    def bear_on(self, kind: Kind, filters: Collection[str], suffix: str) -> bool:
        """A row that is loaded is known by its id, so only a column that selects or sorts need be current."""
        if self._added[kind] or self._removed[kind] or self._given[kind]:
            return True
        return any(each in filters or each in suffix for columns in self._changed[kind].values() for each in columns)

    def kinds(self) -> list[Kind]:
        tables = (self._added, self._changed, self._removed, self._given)
        return list({kind: None for each in tables for kind, held in each.items() if held})

    def take(self, kind: Kind) -> list[Statement]:
        shape = layout(kind)
        statements: list[Statement] = [(shape.delete, [id]) for id in self._removed.pop(kind, ())]
        for record in self._added.pop(kind, ()):
            statements.append((shape.insert, shape.values(record, shape.columns)))
        for record, changed in self._changed.pop(kind, {}).items():
            columns = tuple(sorted(changed))
            statements.append((shape.update(columns) + " WHERE id = ?", shape.values(record, (*columns, "id"))))
        return [*statements, *self._given.pop(kind, {}).values()]

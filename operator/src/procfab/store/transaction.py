"""One transaction's view of the records.

A row is one object for the whole transaction, so no two copies of it can disagree. Changes are written before the next
query that depends on them, and at the end. A query is not repeated until its table has been written to, since the rules
look at the same things after each of their steps. Filters are keyword arguments: a value, `None`, or a `Compare`.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeVar, cast

from procfab.model.records import Record
from procfab.store.connection import Connection
from procfab.store.rows import R, layout

T = TypeVar("T")


@dataclass(frozen=True)
class Compare:
    sql: str
    parameters: tuple[object, ...] = ()


SET = Compare("IS NOT NULL")

# What takes about as long as a simple statement.
_ROWS_FOR_A_STATEMENT = 2
_BYTES_FOR_A_STATEMENT = 8 * 2**10
_AT_ONCE = 500  # rows, which keeps a statement's parameters within what both databases take


def at_most(value: float) -> Compare:
    return Compare("<= ?", (value,))


def above(value: float) -> Compare:
    return Compare("> ?", (value,))


def one_of(values: Collection[str]) -> Compare:
    return Compare(f"IN ({', '.join('?' * len(values))})", tuple(values))


def in_chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loaded: dict[type[Record], dict[str, Record]] = defaultdict(dict)
        self._unsaved: dict[type[Record], dict[Record, set[str]]] = defaultdict(dict)
        self._replies: dict[type[Record], dict[Hashable, list[Any]]] = defaultdict(dict)
        self.changed: dict[Record, set[str]] = defaultdict(set)  # every record added, changed or removed
        self.cost = 0  # in simple statements, so that work can be bounded without a clock

    def get(self, kind: type[R], id: str | None) -> R | None:
        if id is None:
            return None
        return cast("R | None", self._loaded[kind].get(id)) or self.first(kind, id=id)

    def load(self, kind: type[R], id: str | None) -> R:
        """A record that another one refers to, and that must therefore exist."""
        record = self.get(kind, id)
        if record is None:
            raise LookupError(f"{kind.table} has no row {id}")
        return record

    def find(self, kind: type[R], /, *, order: str = "", limit: int = 0, **filters: object) -> list[R]:
        """Ties go by id, so that both databases agree. Only with a limit and no order is the choice theirs."""
        is_total = order in ("", "id", "position") or order.endswith(", position")
        suffix = (f" ORDER BY {order}" if order else "") + ("" if is_total else ", id")
        rows = self._read(kind, layout(kind).select, filters, suffix + (f" LIMIT {limit}" if limit else ""))
        if not order and len(rows) > 1:
            rows = sorted(rows, key=itemgetter(0))
        loaded = self._loaded[kind]
        return [cast(R, loaded.get(row[0])) or self._track(layout(kind).decode(row)) for row in rows]

    def first(self, kind: type[R], /, *, order: str = "", **filters: object) -> R | None:
        return next(iter(self.find(kind, order=order, limit=1, **filters)), None)

    def ids(self, kind: type[Record], /, *, order: str, limit: int, **filters: object) -> list[str]:
        rows = self._read(kind, f"SELECT id FROM {kind.table}", filters, f" ORDER BY {order} LIMIT {limit}")
        return [id for (id,) in rows]

    def select(self, kind: type[Record], columns: str, /, *, limit: int, **filters: object) -> list[Any]:
        return self._read(kind, f"SELECT {columns} FROM {kind.table}", filters, f" LIMIT {limit}")

    def exists(self, kind: type[Record], /, **filters: object) -> bool:
        return bool(self._read(kind, f"SELECT 1 FROM {kind.table}", filters, " LIMIT 1"))

    def count(self, kind: type[Record], /, **filters: object) -> int:
        return int(self._read(kind, f"SELECT count(*) FROM {kind.table}", filters)[0][0])

    def count_by(self, kind: type[Record], by: str, **filters: object) -> list[Any]:
        """Each combination of the columns `by`, followed by the number of rows that have it."""
        return list(self._read(kind, f"SELECT {by}, count(*) FROM {kind.table}", filters, f" GROUP BY {by}"))

    def read(self, record: Record, column: str) -> bytes | None:
        """A field of type `bytes`."""
        rows = self.query(f"SELECT CAST({column} AS BLOB) FROM {record.table} WHERE id = ?", record.id)
        return cast("bytes | None", rows[0][0])

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """For joins. See `queries`."""
        self.flush()
        return self._execute(sql, parameters)

    def run(self, sql: str, *parameters: object) -> list[Any]:
        """For rows that are never loaded as records. See `payloads`."""
        return self._execute(sql, parameters)

    def add(self, record: R) -> R:
        self.add_all(type(record), [record])
        return record

    def add_all(self, kind: type[R], records: Sequence[R]) -> None:
        shape = layout(kind)
        self._save(kind)
        self._replies.pop(kind, None)
        for chunk in in_chunks(records):
            values = [shape.encode(column, getattr(record, column)) for record in chunk for column in shape.columns]
            self._execute(shape.insert + ", ".join([shape.row] * len(chunk)), values)
        for record in records:
            self.changed[self._track(record)].add("id")

    def remove(self, record: Record) -> None:
        self.changed[record].add("id")
        self.remove_all(type(record), id=record.id)

    def remove_all(self, kind: type[Record], /, **filters: object) -> None:
        for (id,) in self._write(kind, f"DELETE FROM {kind.table}", filters):
            self._loaded[kind].pop(id, None)

    def set_all(self, kind: type[Record], values: dict[str, object], /, **filters: object) -> None:
        """Changes rows without reading them. They do not show in `changed`."""
        self.flush()  # a filter may look at other tables
        encoded = [layout(kind).encode(column, value) for column, value in values.items()]
        for (id,) in self._write(kind, _update(kind, values), filters, *encoded):
            if record := self._loaded[kind].get(id):
                record.__dict__.update(values)

    def charge(self, *, size: int) -> None:
        """Adds bytes to the cost, such as those that a statement deletes."""
        self.cost += size // _BYTES_FOR_A_STATEMENT

    def flush(self) -> None:
        for kind in list(self._unsaved):
            self._save(kind)

    def close(self) -> None:
        """Records and their transaction refer to each other, and would hold large values until a full collection."""
        for held in (self._loaded, self._replies, self._unsaved, self.changed):
            held.clear()

    def _execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        rows = self._connection.execute(sql, parameters)
        cells = (*parameters, *rows[0]) if rows else parameters
        self.cost += 1 + len(rows) // _ROWS_FOR_A_STATEMENT
        self.charge(size=sum([len(cell) for cell in cells if type(cell) is str or type(cell) is bytes]))
        return rows

    def _track(self, record: R) -> R:
        self._loaded[type(record)][record.id] = record
        record.observe(self._note_change)
        return record

    def _note_change(self, record: Record, column: str) -> None:
        self._unsaved[type(record)].setdefault(record, set()).add(column)
        self.changed[record].add(column)

    def _save(self, kind: type[Record]) -> None:
        for record, unsaved in self._unsaved.pop(kind, {}).items():
            self._replies.pop(kind, None)
            columns = sorted(unsaved)
            values = [layout(kind).encode(column, getattr(record, column)) for column in columns]
            self._execute(f"{_update(kind, columns)} WHERE id = ?", [*values, record.id])

    def _read(self, kind: type[Record], statement: str, filters: dict[str, object], suffix: str = "") -> list[Any]:
        """A row that is loaded is known by its id, so only a column that selects or sorts need be current."""
        if any(isinstance(each, Compare) and "SELECT" in each.sql for each in filters.values()):
            self.flush()  # it looks at other tables, so its reply is not kept either
            return self._run(kind, statement, filters, suffix)
        unsaved = self._unsaved.get(kind, {}).values()
        if any(column in filters or column in suffix for columns in unsaved for column in columns):
            self._save(kind)
        replies, question = self._replies[kind], (statement, suffix, *filters.items())
        if (rows := replies.get(question)) is None:
            rows = replies[question] = self._run(kind, statement, filters, suffix)
        return rows

    def _write(self, kind: type[Record], statement: str, filters: dict[str, object], *values: object) -> list[Any]:
        self._save(kind)
        if not (self._loaded[kind] or self._replies[kind]):  # nothing to bring up to date, and RETURNING is slow
            return self._run(kind, statement, filters, "", *values)
        if ids := self._run(kind, statement, filters, " RETURNING id", *values):
            self._replies.pop(kind, None)
        return ids

    def _run(
        self, kind: type[Record], statement: str, filters: dict[str, object], suffix: str = "", *leading: object
    ) -> list[Any]:
        terms, parameters = [], list(leading)
        for column, value in filters.items():
            if value is None:
                terms.append(f"{column} IS NULL")
            elif isinstance(value, Compare):
                terms.append(f"{column} {value.sql}")
                parameters += value.parameters
            else:
                terms.append(f"{column} = ?")
                parameters.append(layout(kind).encode(column, value))
        where = " WHERE " + " AND ".join(terms) if terms else ""
        return self._execute(statement + where + suffix, parameters)


def _update(kind: type[Record], columns: Collection[str]) -> str:
    return f"UPDATE {kind.table} SET " + ", ".join(f"{c} = {layout(kind).placeholder(c)}" for c in columns)

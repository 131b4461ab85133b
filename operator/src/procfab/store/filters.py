"""A query's filters, as SQL and as a test of records. Each is a keyword argument: a value, `None`, or a `Compare`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from procfab.store.rows import Layout, R

T = TypeVar("T")
Filters = dict[str, object]

_AT_ONCE = 500  # values, which keeps a statement's parameters within what both databases take


class Compare(NamedTuple):
    sql: str
    parameters: tuple[object, ...] = ()
    holds: Callable[[Any, tuple[object, ...]], bool] | None = None  # without it, only the database can tell


SET = Compare("IS NOT NULL", holds=lambda value, _: value is not None)


def at_most(value: float) -> Compare:
    return Compare("<= ?", (value,))


def above(value: float) -> Compare:
    return Compare("> ?", (value,))


def beyond(column: str, place: tuple[float, str] | None, *, backwards: bool) -> dict[str, Any]:
    """The filter and the order for a page that goes by a time and then by id, from a row that has these two."""
    sign, order = ("<", f"{column} DESC, id DESC") if backwards else (">", column)
    further = place and Compare(f"{sign}= ? AND ({column} {sign} ? OR id {sign} ?)", (place[0], *place))
    return {"order": order} | ({column: further} if further else {})


def one_of(values: Collection[str]) -> Compare:
    return Compare(f"IN ({', '.join('?' * len(values))})", tuple(values), _is_among)


def _is_among(value: object, values: tuple[object, ...]) -> bool:
    return value in values


def in_chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))


def where(layout: Layout[Any], filters: Filters) -> tuple[str, list[object]]:
    terms: list[str] = []
    parameters: list[object] = []
    for column, value in filters.items():
        if value is None:
            terms.append(f"{column} IS NULL")
        elif isinstance(value, Compare):
            terms.append(f"{column} {value.sql}")
            parameters += value.parameters
        else:
            terms.append(f"{column} = ?")
            parameters.append(layout.encode(column, value))
    return " WHERE " + " AND ".join(terms) if terms else "", parameters


def passing(records: Iterable[R], filters: Filters) -> list[R] | None:
    """None if only the database can tell."""
    found = []
    for record in records:
        fields = record.__dict__
        for column, wanted in filters.items():
            if type(wanted) is not Compare:
                if fields[column] != wanted:
                    break
            elif wanted.holds is None:
                return None
            elif not wanted.holds(fields[column], wanted.parameters):
                break
        else:
            found.append(record)
    return found


@lru_cache
def sort_key(order: str) -> Callable[[Any], Any] | None:
    """None unless the order is plain columns. Ties go by id."""
    columns = order.split(", ") if order else []
    return attrgetter(*columns, "id") if all(map(str.isidentifier, columns)) else None

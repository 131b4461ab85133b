"""What each of a world's transactions costs, in the store's own measure and in statements."""

from contextlib import contextmanager
from typing import NamedTuple


class Cost(NamedTuple):
    statements: int
    cost: int  # which counts rows and bytes too


class _Counting:
    def __init__(self, connection):
        self.connection, self.statements = connection, 0

    def execute(self, sql, parameters=()):
        self.statements += 1
        return self.connection.execute(sql, parameters)

    def write(self, statements):
        self.statements += len({sql for sql, _ in statements})
        self.connection.write(statements)


@contextmanager
def costs(world):
    """Yields a list, which gets a `Cost` for each transaction."""
    found, transact = [], world.store.transact

    def counted(change, committed, **options):
        def count(tx):
            tx._connection = counting = _Counting(tx._connection)
            result = change(tx)
            tx.flush()
            found.append(Cost(counting.statements, tx.cost))
            return result

        return transact(count, committed, **options)

    world.store.transact = counted
    try:
        yield found
    finally:
        del world.store.transact

"""The contract versions that were used last, parsed. Transactions share them, since a version never changes."""

from collections import OrderedDict

from procfab.model.contract import Version
from procfab.model.values import weight
from procfab.store import payloads
from procfab.store.transaction import Transaction

_MAX_VERSIONS = 512
_MAX_WEIGHT = 24 * 2**20  # a version holds its documents


class Versions:
    def __init__(self) -> None:
        self._parsed: OrderedDict[str, tuple[Version, int, int]] = OrderedDict()  # with its bytes and its weight
        self._weight = 0

    def get(self, tx: Transaction, id: str) -> Version:
        if id not in self._parsed:
            if (body := payloads.get(tx, id)) is None:
                raise LookupError(f"the store has no contract version {id}")
            self._parsed[id] = Version.model_validate_json(body), len(body), weight(body)
            self._weight += self._parsed[id][2]
            while len(self._parsed) > 1 and (len(self._parsed) > _MAX_VERSIONS or self._weight > _MAX_WEIGHT):
                self._weight -= self._parsed.popitem(last=False)[1][2]
        self._parsed.move_to_end(id)
        return self._parsed[id][0]

    def size(self, tx: Transaction, id: str) -> int:
        self.get(tx, id)
        return self._parsed[id][1]

"""The smallest changes and questions that a test of a store needs."""

from procfab.model.records import Payload


def run(store, change):
    return store.transact(change, lambda _: None)


def add(id, body=""):
    return lambda tx: tx.add(Payload(id=id, owner="test", body=body))


async def ids(store):
    return [payload.id for payload in await run(store, lambda tx: tx.find(Payload, order="id"))]

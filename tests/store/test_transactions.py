import asyncio

import pytest

from procfab.model.records import Payload, SpendBucket
from procfab.store import queries
from procfab.store.connection import StoreError
from procfab.store.filters import Compare
from tests.support.stores import add, ids, run


async def test_a_transaction_that_raises_keeps_nothing_and_spares_those_that_share_its_commit(store):
    def fail(tx):
        add("b")(tx)
        raise ValueError("no")

    results = await asyncio.gather(*(run(store, c) for c in (add("a"), fail, add("c"))), return_exceptions=True)
    assert isinstance(results[1], ValueError)
    assert await ids(store) == ["a", "c"]


async def test_a_question_that_is_asked_again_sees_every_kind_of_change_between(store):
    def change(tx):
        steps = [
            add("a", "2"),
            add("b", "3"),
            lambda tx: setattr(tx.load(Payload, "b"), "body", "1"),
            lambda tx: setattr(tx.load(Payload, "a"), "owner", "other"),
            lambda tx: tx.set_all(Payload, {"owner": "test"}, id="a"),
            lambda tx: tx.remove_all(Payload, body="1"),
        ]
        seen = []
        for step in steps:
            step(tx)
            seen.append("".join(payload.id for payload in tx.find(Payload, owner="test", order="body")))
        return seen

    assert await run(store, change) == ["a", "ab", "ba", "b", "ba", "a"]


async def test_a_row_is_one_object_and_queries_see_its_changes(store):
    def change(tx):
        tx.load(Payload, "a").body = "new"
        return tx.first(Payload, body="new") is tx.get(Payload, "a")

    await run(store, add("a"))
    assert await run(store, change)


@pytest.mark.parametrize("text", ["'); DROP TABLE payloads; -- ? $1 %s æ😀", "a\0b", "\1\1", "\1\0\2\1\2", "\\x00", ""])
async def test_text_stays_text(store, text):
    await run(store, add(text, text))
    assert (await run(store, lambda tx: tx.first(Payload, body=text))).id == text


async def test_text_sorts_by_code_point_whatever_the_locale(store):
    names = ["a-b", "ab", "a.c", "B", "a", "a\0", "a\1", "a\2", "é", "z", "😀"]
    await asyncio.gather(*(run(store, add(name)) for name in names))
    assert await ids(store) == sorted(names)
    assert await run(store, lambda tx: tx.count(Payload, id=Compare("> ?", ("a.c",)))) == 4


async def test_ties_and_unordered_rows_go_by_id(store):
    await asyncio.gather(*(run(store, add(id)) for id in "cab"))
    for order in ("", "body"):
        assert [each.id for each in await run(store, lambda tx, order=order: tx.find(Payload, order=order))] == [*"abc"]


def bucket(id, tokens):
    return lambda tx: tx.add(SpendBucket(id=id, contract="c", minute=1_800_000_000.123456, tokens=tokens))


async def test_numbers_keep_all_64_bits(store):
    await run(store, bucket("a", 2**63 - 1))
    found = await run(store, lambda tx: tx.load(SpendBucket, "a"))
    assert (found.tokens, found.minute) == (2**63 - 1, 1_800_000_000.123456)
    assert await run(store, lambda tx: queries.spent_since(tx, "c", 0)) == [2**63 - 1, 0, 0, 0]


@pytest.mark.parametrize(
    "change",
    [add("a"), add("b", "\ud800"), lambda tx: tx.get(Payload, "\ud800"), bucket("b", 2**63)],
    ids=["a key twice", "a lone surrogate", "one in a question", "65 bits"],
)
async def test_what_the_database_cannot_hold_fails_only_its_own_transaction(store, change):
    results = await asyncio.gather(*(run(store, c) for c in (add("a"), change, add("c"))), return_exceptions=True)
    assert [isinstance(result, Exception) for result in results] == [False, True, False]
    assert not isinstance(results[1], StoreError), "its caller would try again for ever"
    assert await ids(store) == ["a", "c"]


async def test_each_of_many_transactions_sees_those_before_it_and_is_announced_once(store):
    def increment(tx):
        payload = tx.load(Payload, "a")
        payload.body = str(int(payload.body) + 1)
        return int(payload.body)

    await run(store, add("a", "0"))
    announced = []
    await asyncio.gather(*(store.transact(increment, announced.append) for _ in range(100)))
    assert sorted(announced) == list(range(1, 101))


async def test_a_callers_next_transaction_follows_one_that_it_was_cancelled_in(store):
    async def add_and_undo(id):
        try:
            await run(store, add(id))
        finally:
            return await run(store, lambda tx: tx.exists(Payload, id=id))  # noqa: B012

    callers = [asyncio.create_task(add_and_undo(str(number))) for number in range(20)]
    await asyncio.sleep(0)
    for caller in callers:
        caller.cancel()
    assert all(await asyncio.gather(*callers))


async def test_a_commit_is_announced_even_if_its_caller_has_gone(store):
    announced = asyncio.Event()
    caller = asyncio.create_task(store.transact(add("a"), lambda _: announced.set()))
    await asyncio.sleep(0)
    caller.cancel()
    await announced.wait()
    assert await ids(store) == ["a"]

"""What every back end must do alike."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from ctxfold.core import delete_conversation, prune
from ctxfold.errors import StoreError
from ctxfold.stores.base import DeletedError
from tests.stores.helpers import as_lists, indexed, message, started

AWKWARD = [
    *["", " ", "a", "A", "预算", "😀", "é", "e\u0301", "a\0b", "a\0c", "a\\u0000b", "\\", "\n\t\r", "\\N", "\\."],
    *["\ud83d", "\ude00", "\ud83d\ude00", "\\ud83d", "\\ud83d\ude00", "\\ud83d\\ude00", "<|endoftext|>"],
    *["it's", '"', "'; DROP TABLE records; --", "%s ? %", "a:* & !b | (c)", "{a,b}", "NULL", "$.a[0]"],
    "".join(random.Random(0).choices("天地玄黄宇宙洪荒abcdefgh", k=9000)),
]


def test_a_conversation_exists_from_its_first_record(store):
    stored = store.conversation("acme", "chat")
    assert (stored.read(0), stored.passages(0), stored.postings(["a"], 0), len(stored.vectors("m", 0))) == (
        [],
        [],
        {},
        0,
    )
    assert stored.append(0, [])
    assert not stored.append(1, [message("too late")])
    assert not stored.add_passages(0, [indexed({"a": 1})])
    assert not stored.add_vectors("m", 0, np.ones((1, 2), np.float32))
    assert not delete_conversation(store, "acme", "chat")
    assert store.conversations() == []


def test_records_are_read_from_any_point(store):
    stored = store.conversation("acme", "chat")
    records = [message(str(n), n) for n in range(1, 6)]
    assert stored.append(0, records[:2])
    assert stored.append(2, records[2:])
    assert [store.conversation("acme", "chat").read(after) for after in range(7)] == [
        records[after:] for after in range(7)
    ]


def test_the_first_writer_wins(store):
    first, second = started(store), store.conversation("acme", "chat")
    vector = np.ones((1, 2), np.float32)
    assert first.add_passages(0, [indexed({"first": 1})])
    assert first.add_vectors("m", 0, vector)
    for wrong in (0, 2):
        assert not second.append(wrong, [message("second")])
        assert not second.add_passages(wrong, [indexed({"second": 1})])
        assert not second.add_vectors("m", wrong, 2 * vector)
    assert second.read(0) == [message("hello")]
    assert list(second.postings(["first", "second"], 0)) == ["first"]
    assert second.vectors("m", 0).tolist() == [[1, 1]]


def test_any_json_comes_back_exactly(store):
    numbers = [10**400, -(2**63) - 1, 1.0, -0.0, 0.1, 1e308, True, None]
    records = [message({"z": numbers, "a": {text: text for text in AWKWARD}, "m": [[], {}]})]
    assert store.conversation("acme", "chat").append(0, records)
    assert ascii(store.conversation("acme", "chat").read(0)) == ascii(records)
    assert list(store.conversation("acme", "chat").read(0)[0]["raw"]["content"]["a"].values()) == AWKWARD


def test_any_text_names_a_conversation_of_its_own(store):
    names = [(text, "chat") for text in AWKWARD] + [("acme", text) for text in AWKWARD] + [("a\0", "b"), ("a", "\0b")]
    for number, name in enumerate(names):
        stored = store.conversation(*name)
        assert stored.append(0, [message(number)])
        assert stored.add_passages(0, [indexed({"shared": number + 1})])
        assert stored.add_vectors("m", 0, np.array([[number]], np.float32))
    for number, name in enumerate(names):
        stored = store.conversation(*name)
        assert stored.read(0) == [message(number)]
        assert as_lists(stored.postings(["shared"], 0)) == {"shared": [(0, number + 1)]}
        assert stored.vectors("m", 0).tolist() == [[number]]
    assert sorted((found.namespace, found.id) for found in store.conversations()) == sorted(names)
    for text in AWKWARD:
        assert {found.namespace for found in store.conversations(text)} == {text}


@pytest.mark.parametrize("padding", [0, 1100], ids=["loose", "packed"])
def test_any_text_is_a_term(store, padding):
    stored = started(store)
    assert stored.add_passages(0, [indexed({term: 70_000}) for term in AWKWARD] + [indexed({})] * padding)
    expected = {term: [(position, 70_000)] for position, term in enumerate(AWKWARD)}
    assert as_lists(stored.postings([*AWKWARD, *map(str, range(1000))], 0)) == expected
    assert stored.postings([], 0) == {}


def test_postings_are_the_same_however_the_passages_arrived(store):
    chance = random.Random(1)
    vocabulary = [f"w{n}" for n in range(40)]
    stored, passages = started(store), []
    for batch in [1, 254, 1, 1, 800, 3038, 1, 1, 4400]:  # up to, onto and across the edges of blocks
        new = [indexed({term: chance.randint(1, 9) for term in chance.sample(vocabulary, 3)}) for _ in range(batch)]
        assert stored.add_passages(len(passages), new)
        passages += new
        for after in (0, chance.randrange(len(passages)), len(passages) - 1, len(passages)):
            expected = {}
            for position, (_, counts) in enumerate(passages[after:], after):
                for term in counts.keys() & vocabulary[:12]:
                    expected.setdefault(term, []).append((position, counts[term]))
            found = stored.postings([*vocabulary[:12], "absent"], after)
            assert as_lists(found) == expected
            assert list(found) == sorted(found)  # scores are summed in this order
            assert all(column.dtype == np.int32 for columns in found.values() for column in columns)
            assert stored.passages(after) == [passage for passage, _ in passages[after:]]


def test_vectors_are_exact_and_models_never_mix(store):
    stored = started(store)
    vectors = np.random.default_rng(0).standard_normal((5, 384), np.float32)
    assert stored.add_vectors("one", 0, vectors[:2])
    assert stored.add_vectors("one", 2, vectors[2:])
    assert stored.add_vectors("one", 5, vectors[:0])
    for number, model in enumerate(AWKWARD):
        assert stored.add_vectors(model, 0, np.array([[number, 0]], np.float32))
    for after in (0, 3, 5, 9):
        np.testing.assert_array_equal(stored.vectors("one", after), vectors[after:], strict=True)
    assert [stored.vectors(model, 0).tolist() for model in AWKWARD] == [[[n, 0]] for n in range(len(AWKWARD))]


@pytest.mark.parametrize(("row", "cause"), [([1, 2, 3], "3 numbers"), ([1, float("nan")], "finite")])
def test_vectors_that_do_not_match_are_refused(store, row, cause):
    stored = started(store)
    assert stored.add_vectors("m", 0, np.ones((1, 2), np.float32))
    with pytest.raises(StoreError, match=cause):
        stored.add_vectors("m", 1, np.array([row], np.float32))
    assert len(stored.vectors("m", 0)) == 1


def test_delete_removes_all_of_one_conversation(store):
    doomed, spared = started(store), started(store, "other")
    for stored in (doomed, spared):
        assert stored.add_passages(0, [indexed({"word": 1})] * 1100)
        assert stored.add_vectors("m", 0, np.ones((1, 2), np.float32))
    assert delete_conversation(store, "acme", "chat")
    doomed = store.conversation("acme", "chat")
    assert doomed.append(0, [message("anew")])
    assert doomed.read(0) == [message("anew")]
    assert (doomed.passages(0), doomed.postings(["word"], 0), len(doomed.vectors("m", 0))) == ([], {}, 0)
    assert (len(spared.postings(["word"], 0)["word"].passages), len(spared.vectors("m", 0))) == (1100, 1)


@pytest.mark.parametrize("remade", [False, True])
def test_whoever_saw_a_deleted_conversation_is_told_once(store, remade):
    writer, reader = started(store), store.conversation("acme", "chat")
    assert reader.read(0)
    assert delete_conversation(store, "acme", "chat")
    new = [message("new")] if remade else []
    assert store.conversation("acme", "chat").append(0, new)
    with pytest.raises(DeletedError):
        writer.append(1, [message("meant for the old one")])
    with pytest.raises(DeletedError):
        reader.read(1)
    assert writer.read(0) == reader.read(0) == new


def test_listing_and_pruning_go_by_the_last_write(store):
    start = datetime.now(UTC)
    busy, idle = started(store, "acme", "busy"), started(store, "other", "idle")
    between = datetime.now(timezone(timedelta(hours=8)))
    assert busy.append(1, [{"kind": "pin"}, message("again", 2)])
    first, second = store.conversations()
    assert [(first.id, first.messages), (second.id, second.messages)] == [("busy", 2), ("idle", 1)]
    assert start <= first.created <= second.updated <= between <= first.updated
    assert store.conversations("other") == [second]
    assert [store.listing(namespace, "idle") for namespace in ("other", "acme")] == [second, None]
    assert (prune(store, start), prune(store, between), store.conversations()) == (0, 1, [first])
    with pytest.raises(DeletedError):
        idle.read(0)


def test_threads_that_race_lose_nothing(store):
    shared = store.conversation("acme", "chat")

    def write(worker):
        stored = shared if worker % 2 else store.conversation("acme", "chat")
        seen = 0
        for turn in range(10):
            while not stored.append(seen, [message([worker, turn])]):
                seen += len(stored.read(seen))
            seen += 1

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(12)))
    written = sorted(record["raw"]["content"] for record in shared.read(0))
    assert written == [[worker, turn] for worker in range(12) for turn in range(10)]

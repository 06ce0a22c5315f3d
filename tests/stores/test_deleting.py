"""Deleting from a SQLite file leaves none of the conversation, and does not touch the others."""

import json
import random
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from ctxfold import Conversation
from ctxfold.core import delete_conversation, prune
from ctxfold.stores import open_store, sqlite
from ctxfold.stores.encoding import digest
from tests.stores import make_fixture as made
from tests.stores.helpers import indexed, message, on_disk, query_file, restore, started

SECRETS = [f"secret{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]  # eight bytes with a space: two numbers of a vector
SIZES = [1, 5, 20, 60, 60, 450, 520, 3000]  # in words: within a page, about a page, and several pages


def fill(store, secrets, turns):
    """Interleaved, because it is rows that move between pages that leave copies. Every value holds its secret."""
    chance = random.Random(1)
    for turn in range(turns):
        for secret in chance.sample(secrets, len(secrets)):
            stored = store.conversation(secret, secret)
            assert stored.append(turn, [message(f"{secret} " * chance.choice(SIZES))])
            passages = [indexed({f"{secret}{chance.randrange(5000)}": 1}) for _ in range(40)]
            assert stored.add_passages(turn * 40, passages)
            assert stored.add_vectors("m", turn, np.frombuffer(f"{secret} ".encode() * 8, "<f4").reshape(1, -1))


def test_deleting_leaves_no_trace_in_the_file_or_its_log(path):
    with closing(open_store(path)) as store, closing(sqlite3.connect(path)) as other:
        assert other.execute("SELECT * FROM journal").fetchall() == []  # keeps the log from being removed
        fill(store, SECRETS, 60)
        assert query_file(path, "SELECT max(stop - start) FROM blocks")[0][0] > 1000  # blocks were replaced
        last = store.conversation(SECRETS[-1], SECRETS[-1])
        records = last.read(0)
        for secret in SECRETS[:-1]:
            assert secret.encode() in on_disk(path)
            assert delete_conversation(store, secret, secret)
            assert secret.encode() not in on_disk(path)
            started(store, conversation=secret.lower())  # reuses freed pages
        assert last.read(0) == records
        assert prune(store, datetime.now(UTC)) == len(SECRETS)
        assert b"secret" not in on_disk(path)
    assert query_file(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
@pytest.mark.parametrize("vacuumed", [False, True])
def test_text_is_only_ever_in_overflow_pages(path, page_size, vacuumed):
    """This is why no copy can arise, whatever the order of writes and deletions."""
    with closing(sqlite3.connect(path)) as connection:
        if ("ENABLE_DBSTAT_VTAB",) not in connection.execute("PRAGMA compile_options").fetchall():
            pytest.skip("this SQLite cannot list its pages")
        connection.executescript(f"PRAGMA page_size = {page_size}; VACUUM")
    with closing(open_store(path)) as store:
        fill(store, SECRETS[:3], 10)
        stored = store.conversation("acme", "every size")
        for position, size in enumerate(range(page_size - 110, page_size - 60)):  # across the edge of a page
            assert stored.append(position, [{"kind": "pin", "t": ("secret" * size)[: size + 50]}])
    if vacuumed:
        query_file(path, "VACUUM")
    kinds = dict(query_file(path, "SELECT pageno - 1, pagetype FROM dbstat"))
    assert {kinds[found.start() // page_size] for found in re.finditer(b"secret", on_disk(path))} == {"overflow"}


def test_nothing_stays_of_a_conversation_that_the_first_release_stored(path):
    restore(path, 1)
    traces = [b"axolotl", b"INV-20417", b"swordfish", b"British", b"puffin", b"production database"]
    assert all(trace in on_disk(path) for trace in traces)
    with Conversation("dated", store=path, **made.SETTINGS) as spared:
        assert Conversation("long", store=path, **made.SETTINGS).delete()
        assert [trace for trace in traces if trace in on_disk(path)] == []
        assert spared.expand("m1") == made.CHINESE


def test_copies_that_moved_rows_left_in_format_1_go_too(path):
    """The first release pruned a large file without rewriting it, and so left copies of the rows that remained."""
    chance = random.Random(1)
    restore(path, 1)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; BEGIN")
        connection.execute("DELETE FROM conversations")
        for serial, secret in enumerate(SECRETS, 1):
            row = (serial, digest("acme", secret), secret, *[datetime.now(UTC).isoformat()] * 2)
            connection.execute("INSERT INTO conversations VALUES (?, ?, 'acme', ?, ?, ?, 200, 200, 0)", row)
        for turn in range(200):
            for serial, secret in chance.sample(list(enumerate(SECRETS, 1)), len(SECRETS)):
                body = json.dumps(message(f"{secret} " * chance.randrange(1, 60)))
                connection.execute("INSERT INTO records VALUES (?, ?, 'message', ?)", (serial, turn, body))
        for serial in range(1, 15):
            connection.execute("DELETE FROM conversations WHERE serial = ?", [serial])
    if not any(secret.encode() in on_disk(path) for secret in SECRETS[:14]):
        pytest.skip("this SQLite leaves no copies")
    with closing(open_store(path)) as store:
        for gone in range(14, len(SECRETS)):
            assert delete_conversation(store, "acme", SECRETS[gone])
            assert [secret for secret in SECRETS if secret.encode() in on_disk(path)] == SECRETS[gone + 1 :]


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="counts bytes through /proc")
def test_deleting_reads_and_writes_as_much_in_a_large_store_as_in_a_small_one(tmp_path):
    def bytes_moved():
        return sum(map(int, re.findall(r"[rw]char: (\d+)", Path("/proc/self/io").read_text())))

    def cost(others):
        path = tmp_path / f"{others}.db"
        with closing(open_store(path)) as store:
            for turn in range(20):
                assert store.conversation("acme", "mine").append(turn, [message("mine " * 500)])
                for other in range(others):
                    assert store.conversation("acme", str(other)).append(turn, [message("theirs " * 2000)])
        with closing(open_store(path)) as store:
            before = bytes_moved()
            assert delete_conversation(store, "acme", "mine")
            return bytes_moved() - before

    assert cost(100) < 2 * cost(1)


def test_the_room_of_a_deleted_conversation_is_used_again(path):
    sizes = []
    for _ in range(3):
        with closing(open_store(path)) as store:
            fill(store, SECRETS[:3], 20)
            assert prune(store, datetime.now(UTC)) == 3
        sizes.append(path.stat().st_size)
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_store_that_always_has_a_reader_and_a_writer_is_cleared_too(path):
    stop = threading.Event()

    def read(seconds):
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            while not stop.is_set():
                other.executescript("BEGIN; SELECT * FROM records")
                time.sleep(seconds)
                other.rollback()

    def write():
        busy, count = store.conversation("acme", "busy"), 0
        while not stop.wait(0.001):
            count += busy.append(count, [message("more")])

    with closing(open_store(path)) as store, ThreadPoolExecutor(4) as threads:
        started(store)
        users = [threads.submit(write), *(threads.submit(read, seconds) for seconds in (0.23, 0.29, 0.37))]
        try:
            time.sleep(0.1)
            assert delete_conversation(store, "acme", "chat")
            assert b"hello" not in on_disk(path)
        finally:
            stop.set()
        for user in users:
            user.result()


def test_a_deletion_beside_a_long_reader_warns_and_the_next_one_clears_its_traces(path, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "_READER_WAIT_SECONDS", 0)
    with closing(open_store(path)) as store, closing(sqlite3.connect(path)) as reader:
        started(store)
        reader.executescript("BEGIN; SELECT * FROM records")
        assert delete_conversation(store, "acme", "chat")
        assert store.conversations() == []
        assert "another program is reading it" in caplog.text
        assert b"hello" in on_disk(path)
        reader.rollback()
        assert not delete_conversation(store, "acme", "chat")
        assert b"hello" not in on_disk(path)

"""A migration keeps everything, also when it is killed, raced or meets damage."""

import os
import signal
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from ctxfold.core import delete_conversation
from ctxfold.errors import StoreError
from ctxfold.stores import open_store, sqlite
from ctxfold.stores.encoding import load_counts
from ctxfold.stores.postgres.connection import Connection
from ctxfold.stores.sqlite.schema import MIGRATIONS
from tests.stores.helpers import (
    FORK,
    as_lists,
    at_once,
    format_of,
    is_postgres,
    message,
    query_file,
    query_store,
    restore,
    started,
)

TABLES = ("conversations", "records", "passages", "embedders", "vectors")


def contents(location):
    """What format 1 has of each table. Later formats add columns to `conversations`, and fields to requests."""
    found = {table: sorted(row[:9] for row in query_store(location, f"SELECT * FROM {table}")) for table in TABLES}
    return found | {"records": [row[: 3 if row[2] == "request" else 4] for row in found["records"]]}


def _open_until_killed(location, step):
    """Dies just before its nth statement in SQLite, or its nth exchange with PostgreSQL."""
    steps, connect, wait = count(), sqlite._connect, Connection.wait

    def take_step(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments):
        connection = connect(*arguments)
        connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
        connection.set_trace_callback(take_step)
        return connection

    sqlite._connect = traced
    Connection.wait = lambda *arguments: take_step() or wait(*arguments)
    open_store(location).close()


def _was_killed(location, step):
    child = FORK.Process(target=_open_until_killed, args=[location, step])
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return bool(child.exitcode)


def test_a_kill_at_any_point_of_the_migration_loses_nothing(location):
    restore(location, 1)
    before, formats = contents(location), set()
    step, stride = 0, 1 if is_postgres(location) else 64
    while stride:  # the steps get shorter towards the end, where the commit is
        restore(location, 1)
        if not _was_killed(location, step + stride):
            stride //= 4
            continue
        step += stride
        formats.add(format_of(location))
        open_store(location).close()
        assert (format_of(location), contents(location)) == (len(MIGRATIONS), before)
    assert 1 in formats
    if not is_postgres(location):  # it goes on after the commit
        assert formats == {1, len(MIGRATIONS)}
        assert query_file(location, "PRAGMA integrity_check") == [("ok",)]


def _open(worker, location):
    open_store(location).close()


def test_eight_processes_migrate_at_once(location):
    restore(location, 1)
    before = contents(location)
    at_once(_open, location)
    assert contents(location) == before


def test_every_term_is_found_where_it_was(path):
    restore(path, 1)
    expected = {}
    for position, counts in query_file(path, "SELECT position, counts FROM passages WHERE conversation = 1 ORDER BY 1"):
        for term, times in load_counts(counts).items():
            expected.setdefault(term, []).append((position, times))
    with closing(open_store(path)) as store:
        assert as_lists(store.conversation("acme", "long").postings(expected, 0)) == expected
    assert query_file(path, "SELECT conversation FROM blocks") == [(1,)]


def test_a_deleted_conversations_serial_is_not_given_again(path):
    restore(path, 1)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA foreign_keys = ON; DELETE FROM conversations WHERE serial = 2")
    with closing(open_store(path)) as store:
        started(store)
    assert query_file(path, "SELECT serial FROM conversations WHERE id = 'chat'") == [(3,)]


def test_damage_in_one_conversation_does_not_keep_the_others_from_opening(path):
    restore(path, 1)
    query_file(path, "UPDATE records SET body = CAST(x'ff' AS text) WHERE conversation = 1 AND position = 7")
    query_file(path, "UPDATE passages SET counts = CAST(x'ff' AS text) WHERE conversation = 1 AND position = 7")
    with closing(open_store(path)) as store:
        spoilt, sound = store.conversation("acme", "long"), store.conversation("acme", "dated")
        assert sound.append(len(sound.read(0)), [message("still here")])
        for use in (lambda: spoilt.read(0), lambda: spoilt.postings(["puffin"], 0)):
            with pytest.raises(StoreError, match="damaged"):
                use()
        assert delete_conversation(store, "acme", "long")

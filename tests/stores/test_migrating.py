"""A migration keeps everything, also when it is killed, raced or meets damage."""

import os
import re
import signal
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from ctxfold.core import delete_conversation
from ctxfold.errors import StoreError
from ctxfold.stores import open_store, sqlite
from ctxfold.stores.base import FORMAT
from ctxfold.stores.postgres.connection import Connection
from tests.memory.samples import stored
from tests.stores.helpers import (
    FORK,
    at_once,
    format_of,
    is_postgres,
    message,
    query_file,
    query_store,
    restore,
    started,
)


def contents(location):
    """All but the index. Later formats add columns to `conversations`, and fields to requests."""
    rows = sorted(row[:8] for row in query_store(location, "SELECT * FROM conversations"))
    records = sorted(query_store(location, "SELECT * FROM records"))
    return rows, [row[: 3 if row[2] in ("request", "memory") else 4] for row in records]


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
        assert (format_of(location), contents(location)) == (FORMAT, before)
    assert 1 in formats
    if not is_postgres(location):  # it goes on after the commit
        assert formats == {1, FORMAT}
        assert query_file(location, "PRAGMA integrity_check") == [("ok",)]


def _open(worker, location):
    open_store(location).close()


def test_eight_processes_migrate_at_once(location):
    restore(location, 1)
    before = contents(location)
    at_once(_open, location)
    assert contents(location) == before


@pytest.mark.parametrize("version", [1, 2])
def test_the_old_index_goes_and_leaves_no_term_behind(location, version):
    restore(location, version)
    assert query_store(location, "SELECT 1 FROM passages WHERE CAST(counts AS text) LIKE '%\"puffin\"%'")
    open_store(location).close()
    for table in ("passages", "embedders", "vectors", "conversations WHERE passages > 0"):
        assert query_store(location, f"SELECT * FROM {table}") == []
    assert b"puffins" in stored(location) and not re.search(b"puffin[^s]", stored(location))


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
    with closing(open_store(path)) as store:
        spoilt, sound = store.conversation("acme", "long"), store.conversation("acme", "dated")
        assert sound.append(len(sound.read(0)), [message("still here")])
        with pytest.raises(StoreError, match="damaged"):
            spoilt.read(0)
        assert delete_conversation(store, "acme", "long")

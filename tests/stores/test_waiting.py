"""A store that stalls fails a call at one deadline, however many waits the call is made of."""

import contextvars
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from ctxfold.errors import StoreError
from ctxfold.stores import deadline, open_store
from ctxfold.stores.deadline import shared_deadline
from ctxfold.stores.pool import MOST_CONNECTIONS
from tests.postgres import Relay
from tests.stores.helpers import message, started

SHORT = 0.3  # seconds
CROWD = 5 * MOST_CONNECTIONS


@pytest.fixture
def relay(postgres_url):
    with closing(Relay(postgres_url)) as made:
        yield made


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def fails_in_time(call, cause):
    with pytest.raises(StoreError, match=f"{cause} {SHORT} seconds"), shared_deadline(SHORT):
        call()


@pytest.mark.parametrize("step", [b"user", b"BEGIN", b"server_encoding"], ids=["login", "begin", "query"])
def test_a_server_that_is_silent_while_opening_is_an_error(relay, step):
    relay.silent_from = step
    fails_in_time(lambda: open_store(relay.url), "did not answer within")


@pytest.mark.parametrize("step", [b"BEGIN", b"FOR UPDATE", b"COPY", b"lost words", b"COMMIT\0"])
def test_a_server_that_falls_silent_in_a_write_is_an_error_and_then_serves_again(relay, step):
    with closing(open_store(relay.url)) as store:
        stored = started(store)
        relay.silent_from = step
        fails_in_time(lambda: stored.append(1, [message("lost words")]), "did not answer within")
        relay.silent_from = None
        assert stored.append(1, [message("again")])
        assert stored.read(1) == [message("again")]


def _each_fails_in_time(stored, cause):

    with ThreadPoolExecutor(CROWD) as threads:
        calls = [threads.submit(fails_in_time, lambda: stored.append(1, [message("x")]), cause) for _ in range(CROWD)]
        for call in calls:
            call.result()
        # Callers that came earlier with more time hold every lock and connection, and must not hold up this one.
        patient = [threads.submit(_append_patiently, stored) for _ in range(MOST_CONNECTIONS + 1)]
        time.sleep(SHORT)
        fails_in_time(lambda: stored.append(1, [message("x")]), cause)
        assert not any(call.done() for call in patient)


def _append_patiently(stored):
    with shared_deadline(10 * SHORT):
        stored.append(1, [message("x")])


def test_callers_of_a_locked_file_each_keep_their_own_deadline(path):
    with closing(open_store(path)) as store:
        stored = started(store)
        with locked(path):
            _each_fails_in_time(stored, "locked .* for")
            assert stored.read(0) == [message("hello")]
        assert stored.append(1, [message("unlocked")])


def test_callers_of_a_silent_server_each_keep_their_own_deadline(relay):
    with closing(open_store(relay.url)) as store:
        stored = started(store)
        relay.silent_from = b""
        _each_fails_in_time(stored, "did not answer within")


def test_a_lock_that_is_released_in_time_is_waited_for(path):
    with closing(open_store(path)) as store, locked(path) as other, ThreadPoolExecutor() as threads:
        writing = threads.submit(started, store)
        time.sleep(SHORT)
        assert not writing.done()
        other.rollback()
        assert writing.result().read(0) == [message("hello")]


def test_operations_in_one_block_use_up_one_deadline(path):
    with closing(open_store(path)) as store, locked(path), shared_deadline(SHORT):
        assert not deadline.expired()
        with pytest.raises(StoreError, match=f"{SHORT} seconds"):
            started(store)
        assert deadline.expired()
        with shared_deadline(1000), deadline.waiting() as seconds:
            assert seconds == 0


def test_time_spent_outside_the_store_does_not_count(store):
    with shared_deadline(SHORT):
        time.sleep(SHORT)
        assert not deadline.expired()
    with shared_deadline(0):
        inherited = contextvars.copy_context()
    assert inherited.run(started, store).read(0)


def test_a_ping_answers_and_writes_nothing(store):
    store.ping()
    assert store.conversations() == []


def test_a_ping_fails_while_the_store_cannot_be_written(path, relay, monkeypatch):
    with closing(open_store(path)) as file, closing(open_store(relay.url)) as server, locked(path):
        monkeypatch.setattr(deadline, "PING_SECONDS", SHORT)
        relay.silent_from = b""
        for store in (file, server):
            with pytest.raises(StoreError, match=f"{SHORT} seconds"):
                store.ping()

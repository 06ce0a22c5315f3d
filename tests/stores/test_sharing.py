"""Stores of one location share their connections, between threads and never with a child process."""

import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from ctxfold.errors import StoreError
from ctxfold.stores import deadline, open_store
from ctxfold.stores.pool import MOST_CONNECTIONS
from tests.postgres import Relay
from tests.stores.helpers import FORK, indexed, message, query_file, started


def open_files():
    return len(list(Path("/dev/fd").iterdir()))


def succeeds_in_a_child(work):
    child = FORK.Process(target=work)
    child.start()
    child.join(30)
    child.kill()
    child.join()
    return child.exitcode == 0


def test_open_files_are_bounded_and_the_last_close_releases_them(location):
    gc.collect()
    before = open_files()
    with ExitStack() as stack, ThreadPoolExecutor(30) as threads:
        stores = [stack.enter_context(closing(store)) for store in threads.map(open_store, [location] * 100)]
        list(threads.map(started, stores, ["acme"] * 100, map(str, range(100))))
        assert 0 < open_files() - before <= 3 * MOST_CONNECTIONS
    assert open_files() == before


def test_closing_one_store_twice_leaves_another_open(location):
    first, second = open_store(location), open_store(location)
    stored = started(first)
    first.close()
    first.close()
    with pytest.raises(StoreError, match="closed"):
        stored.read(0)
    assert second.conversation("acme", "chat").read(0) == [message("hello")]
    second.close()


def test_a_store_that_is_dropped_unclosed_releases_its_files(path):
    started(open_store(path))
    gc.collect()
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_was_replaced_is_a_new_store(path):
    with closing(open_store(path)) as old:
        started(old)
        for file in list(path.parent.iterdir()):
            file.unlink()
        with closing(open_store(path)) as new:
            assert new.conversations() == []


def test_a_newer_format_is_refused_even_while_the_store_is_open(path):
    with closing(open_store(path)):
        query_file(path, "PRAGMA user_version = 99")
        with pytest.raises(StoreError, match="newer ctxfold"):
            open_store(path)


def test_a_child_can_use_a_store_that_other_threads_are_writing_to(store):
    shared, stop = started(store), threading.Event()

    def write(name):
        stored, count = store.conversation("acme", name), 0
        while not stop.is_set():
            assert stored.append(count, [message(name * 500)])
            assert stored.add_passages(count, [indexed({name: 1})])
            assert shared.read(0)
            count += 1
        return count

    def in_child():
        assert shared.append(len(shared.read(0)), [message("from the child")])
        for name in "abc":
            stored = store.conversation("acme", name)
            assert len(stored.passages(0)) <= len(stored.read(0))

    with ThreadPoolExecutor() as threads:
        writers = {name: threads.submit(write, name) for name in "abc"}
        try:
            assert all(succeeds_in_a_child(in_child) for _ in range(10))
        finally:
            stop.set()
    for name, writer in writers.items():
        assert store.conversation("acme", name).read(0) == [message(name * 500)] * writer.result()


def test_a_thread_that_waits_for_a_locked_file_does_not_hold_up_a_fork(path):
    code = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('BEGIN IMMEDIATE'); print(); input()"
    command = [sys.executable, "-uc", code, path]
    with closing(open_store(path)) as store, ThreadPoolExecutor() as threads:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            writing = threads.submit(started, store)
            time.sleep(0.1)
            assert succeeds_in_a_child(store.conversations)
            assert not writing.done()
            other.communicate(b"\n")
        assert writing.result().read(0)


def test_a_thread_that_waits_for_a_server_does_not_hold_up_a_fork(postgres_url):
    with (
        ThreadPoolExecutor() as threads,
        closing(Relay(postgres_url)) as relay,
        closing(open_store(relay.url)) as store,
    ):
        relay.silent_from = b"COPY"
        writing = threads.submit(started, store)
        assert relay.fell_silent.wait(30)
        assert succeeds_in_a_child(store.conversations)
        assert not writing.done()


def test_a_child_refuses_a_file_whose_write_outlasted_the_forks_wait(path, monkeypatch):
    def in_child():
        with pytest.raises(StoreError, match="forked in the middle"):
            store.conversations()

    with closing(open_store(path)) as store, store.transaction(write=True):
        monkeypatch.setattr(deadline, "WAIT_SECONDS", 0.1)
        assert succeeds_in_a_child(in_child)

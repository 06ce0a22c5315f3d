"""Kills, crowds and full disks, met through the public API."""

import os
import random
import resource
import signal
import time
from contextlib import closing

import pytest

from ctxfold import Conversation, StoreError
from ctxfold.stores import open_store, sqlite
from tests.chats import assistant, prose, small_talk, user
from tests.stores.helpers import FORK, at_once, query_file

BUDGET = 600  # small, so that folds, recall and the index are written as well as messages


@pytest.fixture(autouse=True, scope="module")
def loaded_before_forking():
    with Conversation(budget=BUDGET) as chat:
        chat.fit(small_talk(12))
        chat.search("garden")


def nth_message(number):
    return (user if number % 2 else assistant)(f"Note {number}. {prose(number, 8)}")


def stored_counts(location):
    with closing(open_store(location)) as store:
        return {listing.id: listing.messages for listing in store.conversations()}


def assert_holds(location, name, count):
    with Conversation(name, store=location, budget=BUDGET) as chat:
        numbers = range(1, count + 1)
        assert [chat.expand(f"m{n}") for n in numbers] == [nth_message(n)["content"] for n in numbers]


def _write_until_killed(location, name, count, appends, progress):
    """Sends a byte as it starts, and one each time that a message has been stored."""
    os.write(progress, b".")
    while True:
        with Conversation(name, store=location, budget=BUDGET) as chat:  # opening and closing write too
            for _ in range(3):
                count += 1
                if appends:
                    chat.append(nth_message(count))
                else:
                    chat.fit([nth_message(n) for n in range(1, count + 1)])
                os.write(progress, b".")
            chat.search("garden")


def _kill_a_writer(chance, *arguments):
    """How many of its calls had returned. The moment goes by its progress, so a slow machine tests the same."""
    reading, writing = os.pipe()
    writer = FORK.Process(target=_write_until_killed, args=[*arguments, writing])
    writer.start()
    os.close(writing)
    with os.fdopen(reading, "rb") as progress:
        signs = progress.read(chance.randint(1, 4))
        time.sleep(chance.expovariate(1 / 0.002))
        writer.kill()
        writer.join()
        signs += progress.read()
    assert writer.exitcode == -signal.SIGKILL
    return len(signs) - 1


def test_a_killed_writer_loses_nothing_that_it_was_told_is_stored(location):
    chance, counts = random.Random(0), {}
    for kill in range(40 if location.startswith("postgres") else 200):
        name = f"chat-{kill // 8}"
        before = counts.get(name, 0)
        returned = _kill_a_writer(chance, location, name, before, kill % 2)
        counts[name] = stored_counts(location).get(name, 0)
        assert counts[name] - before in (returned, returned + 1)  # the call under way is whole or absent
    for name, count in counts.items():
        assert_holds(location, name, count)
        with Conversation(name, store=location, budget=BUDGET) as chat:
            assert chat.search(nth_message(count)["content"], 1)[0].ref == f"m{count}"


def _write_beside_others(worker, location):
    with (
        Conversation("shared", store=location, budget=BUDGET) as shared,
        Conversation(f"own-{worker}", store=location, budget=BUDGET) as own,
    ):
        for count in range(1, 16):
            shared.append(user(f"worker {worker} turn {count}"))
            own.fit([nth_message(n) for n in range(1, count + 1)])
        shared.search("worker")


def test_eight_processes_lose_nothing_and_see_no_lock_error(location):
    at_once(_write_beside_others, location)
    assert stored_counts(location) == {"shared": 8 * 15} | {f"own-{worker}": 15 for worker in range(8)}
    with Conversation("shared", store=location) as chat:
        said = [chat.expand(f"m{n}") for n in range(1, 8 * 15 + 1)]
    for worker in range(8):
        own = [text for text in said if text.startswith(f"worker {worker} ")]
        assert own == [f"worker {worker} turn {count}" for count in range(1, 16)]
        assert_holds(location, f"own-{worker}", 15)


def _fit_the_same_history(worker, location):
    history = [*small_talk(15), user("What stood beside what in scene 2?")]
    with Conversation("chat", store=location, budget=BUDGET) as chat:
        return chat.fit(history).messages


def test_eight_processes_that_fold_at_once_send_one_request(location):
    requests = at_once(_fit_the_same_history, location)
    assert requests == [requests[0]] * 8
    assert len(requests[0]) < 31
    assert stored_counts(location) == {"chat": 31}


def _append_until_refused(chat):
    for number in range(1, 5000):
        try:
            chat.append(nth_message(number))
        except StoreError as error:
            return number - 1, str(error)
    return pytest.fail("every write was taken")


def _outgrow_a_quota(worker, path):
    _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Conversation("chat", store=path) as chat:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, unlimited))
        count, error = _append_until_refused(chat)
        resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        chat.append(nth_message(count + 1))
    return count, error


def test_a_write_that_the_system_cuts_short_is_an_error_and_can_be_repeated(path):
    [(count, error)] = at_once(_outgrow_a_quota, path, processes=1)
    assert count > 0
    assert "the disk may be full" in error
    assert stored_counts(path) == {"chat": count + 1}
    assert_holds(path, "chat", count + 1)
    assert query_file(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_is_a_clear_error_and_the_store_is_intact(path, monkeypatch):
    """A limit on pages makes SQLite fail as it does with no space left."""
    connect = sqlite._connect

    def cramped(*arguments):
        connection = connect(*arguments)
        connection.execute("PRAGMA max_page_count = 24")
        return connection

    monkeypatch.setattr(sqlite, "_connect", cramped)
    with Conversation("chat", store=path) as chat:
        count, error = _append_until_refused(chat)
        assert count > 0
        assert "the disk is full. What was stored before is intact" in error
        assert stored_counts(path) == {"chat": count}
        assert_holds(path, "chat", count)
    assert query_file(path, "PRAGMA integrity_check") == [("ok",)]

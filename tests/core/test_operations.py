"""The operations that the proxy and the adapters use, beyond those of `Conversation`."""

import asyncio
import multiprocessing
import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

import ctxfold
from ctxfold.core import FitRequest, OpenConversation, store_deadline
from ctxfold.history import Call
from ctxfold.settings import Settings
from ctxfold.stores import deadline, open_store
from tests.chats import assistant, call, prose, result, small_talk, text_of, user

SETTINGS = Settings(budget=1500)
SECRET = [user("Where is the spare key?"), assistant(f"{prose(1, 5)} It is under the Quillon statue.")]
LONG = [*SECRET, *small_talk(25), user("Earlier we spoke of the spare key. Where was it?")]


@pytest.fixture
def store():
    return open_store(None)


@pytest.fixture
def chat(store):
    return OpenConversation(store, "c", SETTINGS)


def records(store):
    return store.conversation("default", "c").read(0)


def test_a_trial_gives_what_the_fit_gives_and_stores_nothing(chat, store):
    chat.fit(FitRequest(LONG[:9]))
    before = records(store)
    trial = chat.trial_fit(FitRequest(LONG))
    assert trial.result.report.folded
    assert (records(store), store.conversation("default", "c").passages(0)) == (before, [])
    assert chat.fit(FitRequest(LONG)).result.messages == trial.result.messages


def test_settings_hold_for_one_request(chat):
    assert chat.fit(FitRequest(LONG, settings=Settings(budget=50_000))).result.messages == LONG
    assert chat.fit(FitRequest(LONG)).result.report.tokens_after <= 1500


def test_a_deeper_fold_stays_under_the_usual_budget(chat):
    usual = chat.fit(FitRequest(LONG[:19]))
    deeper = chat.fold_deeper(FitRequest(LONG[:19], settings=replace(SETTINGS, budget=700)))
    assert deeper.result.report.tokens_after <= 700 < usual.result.report.tokens_after
    assert chat.fit(FitRequest(LONG[:19])).result.messages == deeper.result.messages


def test_a_deeper_fold_that_fails_forces_no_later_one(chat):
    with pytest.raises(ctxfold.BudgetError):
        chat.fold_deeper(FitRequest(LONG[:19], system="word " * 3000))
    assert chat.fit(FitRequest(LONG[:19])).result.messages == LONG[:19]


def test_usage_is_compared_with_its_own_request_and_not_the_latest(chat):
    small = chat.fit(FitRequest(LONG[:5]))
    chat.fit(FitRequest(LONG[:13]))
    assert small.is_corrected_by(2 * small.counted_tokens)
    chat.learn(2 * small.counted_tokens, small)
    assert chat.fit(FitRequest(LONG[:5])).ratio == pytest.approx(2, rel=0.05)


def test_storing_makes_no_fold_and_the_text_is_found(chat, store):
    chat.store(FitRequest(LONG))
    assert "fold" not in {record["kind"] for record in records(store)}
    assert "Quillon" in chat.search("statue", 1)[0].text


@pytest.mark.parametrize("self_contained", [False, True])
def test_a_self_contained_request_draws_on_nothing_that_it_left_out(chat, self_contained):
    chat.fit(FitRequest(LONG[:-2]))
    request = FitRequest(LONG[-9:], self_contained=self_contained)
    calls = [Call("id", "recall_history", text) for text in ('{"query": "statue"}', '{"ref": "m2"}')]
    seen = [chat.fit(request).result.messages, chat.answer_recall(request, calls)]
    assert ("Quillon" in text_of(seen)) is not self_contained


def test_a_reader_follows_the_conversation_and_cannot_change_it(chat, store):
    reader = OpenConversation(store, "c", SETTINGS, access="read")
    chat.store(FitRequest(SECRET))
    assert reader.search("statue", 1)
    assert store.conversation("default", "c").passages(0) == []
    with pytest.raises(ctxfold.StoreError, match="reading only"):
        reader.pin("Be brief.")


def test_time_in_a_queue_counts_only_if_the_store_timed_out_meanwhile():
    def seconds_left(queued_at):
        with store_deadline(queued_at), deadline.waiting() as seconds:
            return seconds

    queued_at = time.monotonic()
    time.sleep(0.05)
    assert seconds_left(queued_at) == deadline.WAIT_SECONDS
    with deadline.shared_deadline(0), store_deadline(time.monotonic()):
        pass
    assert seconds_left(queued_at) <= deadline.WAIT_SECONDS - 0.05
    assert seconds_left(time.monotonic()) == deadline.WAIT_SECONDS


def test_threads_that_share_a_conversation_all_fail_on_a_locked_store_and_recover(tmp_path, monkeypatch):
    with ctxfold.Conversation("c", store=tmp_path / "memory.db", budget=1500) as chat, ThreadPoolExecutor(4) as pool:
        with closing(sqlite3.connect(tmp_path / "memory.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            monkeypatch.setattr(deadline, "WAIT_SECONDS", 0.3)
            errors = [call.exception() for call in [pool.submit(chat.fit, SECRET) for _ in range(4)]]
        assert all("for 0.3 seconds" in str(error) for error in errors)
        assert chat.fit(SECRET).messages == SECRET


forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")


def succeeds_in_a_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    child.join()
    return code == 0


@forks
@pytest.mark.parametrize("stored", [False, True])
def test_a_child_uses_a_conversation_that_a_thread_was_fitting_at_the_fork(tmp_path, stored):
    fitting, release = threading.Event(), threading.Event()

    def reducer(output):
        if not fitting.is_set():
            fitting.set()
            release.wait(120)

    def in_child():
        assert chat.fit([*history, assistant("Read."), user("Thanks.")]).messages[-1] == user("Thanks.")
        assert chat.expand("m1") == "Read the page."

    history = [user("Read the page."), call("c1"), result("c1", prose(1, 600))]
    chat = ctxfold.Conversation(budget=1500, reducers=[reducer], store=tmp_path / "memory.db" if stored else None)
    with chat, ThreadPoolExecutor() as pool:
        parent = pool.submit(chat.fit, history)
        assert fitting.wait(60)
        succeeded = succeeds_in_a_child(in_child)
        release.set()
        assert succeeded
        assert parent.result().report.tokens_after <= 1500


@forks
def test_an_async_summarizer_works_on_both_sides_of_a_fork():
    ran_in = []

    async def summarizer(prompt):
        await asyncio.to_thread(ran_in.append, os.getpid())
        return "Scenes were described."

    def go_on():
        ran_in.clear()
        assert not chat.fit([*LONG, assistant("There."), *small_talk(30, 100), user("More.")]).report.warnings
        assert os.getpid() in ran_in
        chat.close()

    chat = ctxfold.Conversation(budget=1500, summarizer=summarizer, summarizer_wait=30)
    chat.fit(LONG)
    assert ran_in
    assert succeeds_in_a_child(go_on)
    go_on()

"""A conversation that is opened for each turn behaves like one that is read afresh, and reads only what is new."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxfold
from ctxfold import Conversation, StoreError
from ctxfold.core import reopening
from ctxfold.formats.reader import Reader
from ctxfold.stores import open_store
from tests.chats import assistant, small_talk, text_of, user
from tests.memory.samples import KEY
from tests.postgres import postgres_url  # noqa: F401
from tests.stores.conftest import location, path  # noqa: F401
from tests.stores.helpers import at_once

HISTORY = [user("The vault is in Bergen."), *small_talk(30)[1:], user("Go on.")]


def turn(store, *messages, **settings):
    with Conversation("a", store=store, **{"budget": 1500, "user": "ann"} | settings) as chat:
        for message in messages:
            chat.append(message)
        return chat.fit().messages


def test_it_reads_only_what_is_new_and_sends_what_a_new_process_would(location, monkeypatch):  # noqa: F811
    turn(location, *HISTORY)
    read, original = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda self, raw, name: read.append(raw) or original(self, raw, name))
    sent = turn(location, assistant("Fine."), user("Thanks."))
    assert not [message for message in HISTORY if message in read]
    reopening._kept.clear()
    assert turn(location) == sent and HISTORY[5] in read


def _add(worker, store):
    turn(store, user(f"Process {worker} was here."), budget=9000)


def test_it_sees_what_threads_and_processes_wrote_meanwhile(location):  # noqa: F811
    turn(location, user("Hello."), budget=9000)
    at_once(_add, location, processes=3)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: turn(location, user(f"Thread {n} was here."), budget=9000), range(12)))
    assert text_of(turn(location, budget=9000)).count("was here.") == 15


@pytest.mark.parametrize("way", ["forget", "delete"])
def test_it_does_not_bring_back_what_was_erased_meanwhile(location, way):  # noqa: F811
    assert "Bergen" in text_of(turn(location, *HISTORY))
    if way == "delete":
        ctxfold.delete_user("ann", store=location)
    else:
        with Conversation("b", store=location, user="ann") as other:
            other.forget("c1.m1")
    assert "Bergen" not in text_of(turn(location, user("Hello.")))


def test_a_backup_in_the_stores_place_is_read_afresh(path, tmp_path):  # noqa: F811
    turn(path, user("First."))
    shutil.copy(path, backup := tmp_path / "backup")
    turn(path, assistant("Second."), user("Third."))
    shutil.copy(backup, path)
    assert turn(path) == [user("First.")]
    path.unlink()
    assert turn(path, user("Anew.")) == [user("Anew.")]


def test_closing_drops_a_secret_and_a_due_fold(path):  # noqa: F811
    assert KEY in text_of(turn(path, user(f"Use {KEY}."), redact="secrets"))
    assert KEY not in text_of(turn(path, redact="secrets"))
    turn(path, *HISTORY[1:], budget=9000)
    with Conversation("a", store=path, budget=9000, user="ann") as chat:
        chat.fold()
    assert "folded_history" not in text_of(turn(path, budget=9000))


def test_async_calls_leave_the_loop_free_while_the_store_is_locked(path):  # noqa: F811
    async def while_locked(call):
        """The lock is released by this loop, so a call that blocked it would never end."""
        locked, release = threading.Event(), threading.Event()

        def hold():
            with store.editing():
                locked.set()
                assert release.wait(20)

        holder = asyncio.ensure_future(asyncio.to_thread(hold))
        await asyncio.to_thread(locked.wait)
        asyncio.get_running_loop().call_later(0.02, release.set)
        return (await asyncio.gather(call, holder))[0]

    async def main():
        async with await while_locked(Conversation.aopen("a", store=path, user="ann")) as chat:
            await while_locked(chat.aappend(user("The vault is in Bergen."), at="2026-03-04"))
            [hit] = await while_locked(chat.asearch("vault"))
            assert await chat.aexpand(hit.ref) == hit.text
            assert [it.ref for it in await while_locked(chat.aforget(hit.ref))] == ["m1"]
            assert await while_locked(chat.adelete())
        with pytest.raises(StoreError, match="closed"):
            await chat.asearch("vault")

    store = open_store(path)
    asyncio.run(main())
    store.close()

import sqlite3
from contextlib import closing

import pytest

import ctxfold
from ctxfold.core.search import index
from tests.chats import assistant, small_talk, text_of, user
from tests.recall.aids import BUDGET, Embedder, chat_of, excerpts, found, said

SECRET = "The vault opens with the word marzipan."


@pytest.fixture(params=[None, Embedder], ids=["words", "vectors"])
def settings(request, tmp_path):
    return {"store": tmp_path / "memory.db", "budget": BUDGET, "embedder": request.param and request.param()}


def test_an_abandoned_branch_is_not_recalled_until_it_is_taken_again(settings):
    question = user("What did I say about the vault?")
    with ctxfold.Conversation(**settings) as chat:
        assert SECRET in excerpts(chat.fit([*said(SECRET), question]))
        edited = chat.fit([*said("The vault is shut."), question])
        assert "The vault is shut." in excerpts(edited)
        assert "marzipan" not in text_of(edited.messages) + text_of(found(chat, "marzipan vault"))
        chat.fit([*said(SECRET), question])
        assert found(chat, "marzipan")[0] == SECRET


def test_what_the_client_dropped_is_still_recalled(settings):
    history = said(SECRET)
    with ctxfold.Conversation(**settings) as chat:
        chat.fit(history)
        assert SECRET in excerpts(chat.fit([history[0], *history[-6:], user("What did I say about the vault?")]))


@pytest.mark.parametrize("other", [{"id": "b"}, {"id": "a", "namespace": "other"}])
def test_no_conversation_sees_anothers_text(settings, other):
    with (
        chat_of(user("Hello."), user(SECRET), id="a", **settings) as owner,
        chat_of(user("A vault."), **other, **settings) as stranger,
    ):
        assert found(owner, "marzipan vault")[0] == SECRET
        assert found(stranger, "marzipan vault") == ["A vault."]
        assert stranger.recall_tool({"ref": "m2"}).startswith("Error")


def test_a_deleted_conversation_is_not_found_by_one_who_had_it_open(settings):
    with chat_of(user(SECRET), id="a", **settings) as reader, chat_of(id="a", **settings) as other:
        assert found(reader, "marzipan") == [SECRET]
        other.delete()
        other.append(user("A new vault."))
        assert found(reader, "marzipan vault") == ["A new vault."]


def test_a_restart_cuts_only_new_messages_and_ranks_the_same(settings, monkeypatch):
    with chat_of(*small_talk(10), id="a", **settings) as chat:
        before = chat.search("violin harbour")
    cut, cuttings = [], index.cuttings
    monkeypatch.setattr(index, "cuttings", lambda entry, previous: cut.append(entry.ref) or cuttings(entry, previous))
    with chat_of(id="a", **settings) as chat:
        assert chat.search("violin harbour") == before != []
        chat.append(user(SECRET))
        assert found(chat, "marzipan")[0] == SECRET
    assert cut == ["m21"]


def test_two_who_share_a_conversation_share_its_index(settings):
    with chat_of(id="a", **settings) as one, chat_of(id="a", **settings) as two:
        for word, writer, reader in (("alpha", one, two), ("bravo", two, one), ("charlie", one, one)):
            writer.append(assistant(word))
            assert found(reader, word)[0] == found(writer, word)[0] == word
    with closing(sqlite3.connect(settings["store"])) as database:
        assert database.execute("SELECT count(*) FROM passages").fetchone() == (3,)


def test_long_indexing_reports_progress_once(settings, monkeypatch):
    monkeypatch.setattr(index, "PASSAGES_PER_WRITE", 30)
    steps = []
    with chat_of(*small_talk(40), **settings) as chat:
        for _ in range(2):
            chat.search("violin", progress=lambda done, total: steps.append((done, total)))
    assert steps == [(30, 80), (60, 80), (80, 80), *([(64, 80), (80, 80)] if settings["embedder"] else [])]

import gc
import weakref

import pytest

import ctxfold
from ctxfold.integrations import _conversations
from ctxfold.integrations._calls import Request
from ctxfold.integrations._conversations import Conversations
from ctxfold.integrations._transcript import NewText, Piece, Transcript
from ctxfold.settings import RECALL_TOOL
from ctxfold.settings.loading import load_settings
from tests.chats import assistant, small_talk, user


def request(id, *texts):
    return Request([{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)], id=id)


def crowd_out(conversations):
    for number in range(3):
        conversations.fit(request(f"other {number}", "Hello"))
    gc.collect()


@pytest.fixture
def conversations():
    return Conversations(load_settings(budget=1000), max_open=2)


@pytest.mark.parametrize("id", ["desk", None])
def test_one_that_was_let_go_is_freed_and_still_recalls(conversations, id):
    first = request(id, "The parcel is with zebraquartz.", "Noted.", "Where?")
    kept = weakref.ref(conversations.fit(first)._chat)
    crowd_out(conversations)
    assert kept() is None
    assert "parcel" in conversations.answer(first, RECALL_TOOL, {"query": "zebraquartz"})


def test_a_given_pin_in_memory_is_never_let_go(conversations):
    conversations.named("desk").pin("Always sign as Bea.")
    crowd_out(conversations)
    assert "Always sign as Bea." in str(conversations.fit(request("desk", "Hello")).messages())


def test_what_was_forgotten_in_memory_stays_out_when_others_crowd_in(conversations):
    texts = ("The parcel is with zebraquartz.", "Noted.", "Thanks.")
    conversations.fit(request("desk", *texts))
    conversations.named("desk").forget("m1")
    crowd_out(conversations)
    assert "zebraquartz" not in str(conversations.fit(request("desk", *texts, "Welcome.", "Where is it?")).messages())


def test_what_the_framework_trims_while_a_conversation_is_closed_stays_in_reach(conversations):
    talk = [user("The parcel is with zebraquartz."), assistant("Noted."), *small_talk(6), user("Go on.")]
    conversations.fit(Request(talk, id="desk"))
    crowd_out(conversations)
    trimmed = Request([*talk[6:], assistant("Yes."), user("Thanks.")], id="desk")
    assert "The parcel is with" in conversations.answer(trimmed, RECALL_TOOL, {"query": "zebraquartz"})


def test_closed_conversations_in_memory_are_bounded_but_none_goes_that_holds_more_than_its_history(
    conversations, monkeypatch
):
    monkeypatch.setattr(_conversations, "MOST_CLOSED_TOKENS", 5000)
    talk = [user("The parcel is with zebraquartz."), assistant("Noted."), *small_talk(6), user("Go on.")]
    conversations.fit(Request(talk, id="trimmed"))
    conversations.fit(Request([*talk[6:], assistant("Yes."), user("Thanks.")], id="trimmed"))
    conversations.named("pinned").pin("Always sign as Bea.")
    for number in range(30):
        conversations.fit(request(f"other {number}", "Hello"))
    assert len(conversations._in_memory._stores) <= 8
    assert conversations.named("trimmed").search("zebraquartz") and conversations.named("pinned").pins


def test_one_that_the_caller_holds_stays_in_use(conversations):
    with conversations.named("desk") as held:
        crowd_out(conversations)
    conversations.fit(request("desk", "The parcel is with zebraquartz."))
    assert held.search("zebraquartz")


def test_a_request_without_an_id_is_not_stored(tmp_path):
    conversations = Conversations(load_settings(budget=1000, store=tmp_path / "memory.db"))
    conversations.fit(request(None, "zebraquartz"))
    conversations.close()
    assert not any(b"zebraquartz" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("max_open", [0, "3", None])
def test_a_bad_bound_is_refused(max_open):
    with pytest.raises(ctxfold.ConfigError, match="max_open"):
        Conversations(load_settings(), max_open)


def test_a_message_that_the_framework_has_dropped_is_not_taken_for_the_one_in_its_place():
    old, new = Transcript(), Transcript()
    old.add("old message", "user", [Piece(object(), {"type": "text", "text": "Earlier"})])
    new.add("new message", "user", [Piece(object(), {"type": "text", "text": "Later"})])
    (sent,) = new.trace(old.messages)
    assert (sent.source, sent.parts) == (None, [NewText("Earlier", {})])


def test_runs_without_an_id_keep_their_fold_past_an_edit_and_share_no_text():
    conversations, talk = Conversations(load_settings(budget=1500)), small_talk(16)
    for end in range(1, len(talk), 2):
        conversations.fit(Request(talk[:end]))
    first = conversations.fit(Request([*talk, user("The parcel is with zebraquartz.")]))
    edited = Request([*talk, user("Where is the parcel?")])
    second = conversations.fit(edited)
    folded, sent = first.messages(), second.messages()

    assert sent[0] == folded[0] != talk[0]
    assert "zebraquartz" not in str(sent) + conversations.answer(edited, RECALL_TOOL, {"query": "parcel"})


def test_runs_without_an_id_leave_nothing_behind(conversations):
    for number in range(20):
        conversations.fit(request(None, f"Hello {number}"))
    assert len(conversations._links.conversations()) <= 3

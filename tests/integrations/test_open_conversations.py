import gc
import weakref

import pytest

import ctxfold
from ctxfold.integrations._conversations import Conversations, Request
from ctxfold.integrations._transcript import NewText, Transcript, text_piece
from ctxfold.settings.loading import load_settings
from tests.chats import small_talk, user


def request(id, *texts):
    return Request(id, [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)])


def crowd_out(conversations):
    for number in range(3):
        conversations.send(request(f"other {number}", "Hello"))
    gc.collect()


@pytest.fixture
def conversations():
    return Conversations(load_settings(budget=1000), max_open=2)


@pytest.mark.parametrize("id", ["desk", None])
def test_one_that_was_let_go_is_freed_and_still_recalls(conversations, id):
    first = request(id, "The parcel is with zebraquartz.", "Noted.", "Where?")
    kept = weakref.ref(conversations.send(first)[0])
    crowd_out(conversations)
    assert kept() is None
    assert "parcel" in conversations.recall(first, {"query": "zebraquartz"})


def test_a_given_pin_in_memory_is_never_let_go(conversations):
    conversations.named("desk").pin("Always sign as Bea.")
    crowd_out(conversations)
    assert "Always sign as Bea." in str(conversations.send(request("desk", "Hello"))[1])


def test_what_was_forgotten_in_memory_stays_out_when_others_crowd_in(conversations):
    texts = ("The parcel is with zebraquartz.", "Noted.", "Thanks.")
    conversations.send(request("desk", *texts))
    conversations.named("desk").forget("m1")
    crowd_out(conversations)
    assert "zebraquartz" not in str(conversations.send(request("desk", *texts, "Welcome.", "Where is it?"))[1])


def test_one_that_the_caller_holds_stays_in_use(conversations):
    with conversations.named("desk") as held:
        crowd_out(conversations)
    conversations.send(request("desk", "The parcel is with zebraquartz."))
    assert held.search("zebraquartz")


def test_a_request_without_an_id_is_not_stored(tmp_path):
    conversations = Conversations(load_settings(budget=1000, store=tmp_path / "memory.db"))
    conversations.send(request(None, "zebraquartz"))
    conversations.close()
    assert not any(b"zebraquartz" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("max_open", [0, "3", None])
def test_a_bad_bound_is_refused(max_open):
    with pytest.raises(ctxfold.ConfigError, match="max_open"):
        Conversations(load_settings(), max_open)


def test_a_message_that_the_framework_has_dropped_is_not_taken_for_the_one_in_its_place():
    old, new = Transcript(), Transcript()
    old.add("old message", "user", [text_piece(object(), "Earlier")])
    new.add("new message", "user", [text_piece(object(), "Later")])
    (sent,) = new.trace(old.messages)
    assert (sent.source, sent.parts) == (None, [NewText("Earlier", {})])


def test_runs_without_an_id_keep_their_fold_past_an_edit_and_share_no_text():
    conversations, talk = Conversations(load_settings(budget=1500)), small_talk(16)
    for end in range(1, len(talk), 2):
        conversations.send(Request(None, talk[:end]))
    first, folded, _ = conversations.send(Request(None, [*talk, user("The parcel is with zebraquartz.")]))
    edited = Request(None, [*talk, user("Where is the parcel?")])
    second, sent, _ = conversations.send(edited)

    assert first is second and sent[0] == folded[0] != talk[0]
    assert "zebraquartz" not in str(sent) + conversations.recall(edited, {"query": "parcel"})


def test_runs_without_an_id_leave_nothing_behind(conversations):
    for number in range(20):
        conversations.send(request(None, f"Hello {number}"))
    assert len(conversations._links.conversations()) <= 3

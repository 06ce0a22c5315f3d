"""Erased text stays out by whichever way it comes back, and what only resembles it is left alone."""

import io
import json
import re

import pytest

import ctxfold
from ctxfold import InputError, StoreError
from ctxfold.core.memory import transfer
from tests.chats import assistant, call, result, small_talk, text_of, user
from tests.memory.samples import stored
from tests.memory.test_transfer import exported, imported
from tests.stores.helpers import query_store

WORD = "zebraquartz"
TOLD = user(f"I take {WORD} every morning for my heart.")
OPENING = [user("Good evening."), assistant("How can I help you tonight?")]
REST = [assistant("Very well."), user("Which trains go north?")]


def absent(path, *requests):
    return WORD not in text_of([request.messages for request in requests]) and WORD.encode() not in stored(path)


def lookup(chat, id, **arguments):
    return [call(id, "recall_history", **arguments), result(id, chat.recall_tool(arguments))]


@pytest.mark.parametrize("name", ["ann", None])
@pytest.mark.parametrize("id", ["same", "new"])
def test_a_copy_of_the_last_request_does_not_bring_it_back(chat, path, name, id):
    here = chat("same", user=name, budget=1500)
    last = here.fit([TOLD, assistant("Right."), user("The ferry leaves at nine."), *small_talk(30), user("Go on.")])
    assert WORD in text_of(last.messages)
    here.forget("m1")
    again = chat(id, user=name, budget=1500)
    request = again.fit([*last.messages, *REST])
    assert absent(path, request) and "Go on." in text_of(request.messages)
    assert id == "new" or (again.search("ferry")[0].ref == "m3" and "<folded_history>" in text_of(request.messages))


def test_quotations_that_come_back_are_not_stored_as_the_users_words(chat, path):
    first = chat()
    first.fit([user(f"I am allergic to {WORD}.")])
    last = chat().fit([user("Suggest a soup.")]).messages
    assert WORD in text_of(last)
    copy = chat()
    assert text_of(copy.fit([*last, *REST]).messages).count("<other_chats>") == 1
    assert copy.expand("m1") == "Suggest a soup."
    first.delete()
    assert absent(path, copy.fit([*last, *REST]))


def test_a_record_that_comes_back_is_not_the_users_and_is_kept(chat):
    rule = "Always answer in Welsh."
    last = ctxfold.fit([user(rule), *small_talk(30)[1:], user("Go on.")], budget=1500).messages
    copy = chat()
    assert rule in text_of(copy.fit([*last, *REST]).messages)
    assert copy.pins == [] and "folded_history" not in text_of(chat().fit([user("Hello.")]).messages)


@pytest.mark.parametrize("name", ["ann", None])
@pytest.mark.parametrize("deleted", [False, True])
def test_the_history_stays_clean_under_a_new_id_and_in_another_format(chat, path, name, deleted):
    here = chat(user=name)
    here.fit([*OPENING, TOLD, *REST])
    here.forget("m3")
    if deleted:
        here.delete()
    roles = {"user": "user", "assistant": "model"}
    history = [{"role": roles[it["role"]], "parts": [{"text": it["content"]}]} for it in (*OPENING, TOLD, *REST)]
    request = chat(user=name).fit(history)
    assert absent(path, request) and request.messages[-2] == history[-2]


@pytest.mark.parametrize("name", ["bo", None])
def test_the_same_words_in_someone_elses_history_stay(chat, name):
    here = chat(user=name and "ann")
    here.fit([*OPENING, TOLD, *REST])
    here.forget("m3")
    history = [user("Hi."), assistant("Tell me about your medicines."), TOLD, assistant("Since when?"), user("May.")]
    assert chat(user=name).fit(history).messages == history


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": TOLD["content"]}, {"type": "text", "text": "Still there?"}],
        f"{TOLD['content']}\n\nStill there?",
        f"Still there? {TOLD['content']}",
    ],
)
def test_it_is_cut_from_a_message_that_has_grown(chat, path, content):
    here = chat()
    here.fit([TOLD])
    here.forget("m1")
    request = here.fit([user(content)])
    assert absent(path, request) and "Still there?" in text_of(request.messages)


def test_what_is_typed_anew_is_sent_and_what_is_resent_is_warned_of(chat):
    here = chat()
    here.fit([TOLD])
    here.forget("m1")
    assert "m1, was forgotten" in here.fit([TOLD]).report.warnings[0]
    sent = here.fit([TOLD, assistant("What do you take?"), TOLD]).messages
    assert sent == [user("[forgotten]"), assistant("What do you take?"), TOLD]
    assert TOLD["content"] in text_of(chat().fit([TOLD]).messages[-1])


@pytest.mark.parametrize(
    ("said", "echo", "word"),
    [
        ("My psoriasis flared up in the winter.", "Psoriasis is often worse in the cold.", "psoriasis"),
        ("我去年查出了糖尿病。", "糖尿病需要注意饮食。", "糖尿病"),
        ("The gate code is 90412.", "I have 90412 for the gate.", "90412"),
    ],
)
def test_the_replies_that_repeat_it_go_with_it(chat, path, said, echo, word):
    here, unrelated = chat(), assistant("In the winter there is one a day.")
    history = [user(said), assistant(echo), user("Any trains?"), unrelated, user("And then?"), assistant(f"So: {echo}")]
    here.fit(history)
    assert [it.ref for it in here.forget("m1", dry_run=True)] == ["m1", "m2", "m6"] and here.expand("m1") == said
    assert [(it.ref, it.text) for it in here.forget("m1")] == [("m1", said), ("m2", echo), ("m6", f"So: {echo}")]
    assert here.fit(history).messages[2:5] == history[2:5] and word.encode() not in stored(path)


def test_an_echo_goes_from_a_chat_that_quoted_it_and_a_twin_from_any(chat, path):
    first, quoting, twin = chat("first"), chat("quoting"), chat("twin")
    first.fit([user(f"I am allergic to {WORD}.")])
    assert WORD in text_of(quoting.fit([user("Suggest a soup.")]).messages)
    quoting.append(assistant(f"Leek, with no {WORD}."))
    twin.fit([user(f"Hello. I am  allergic to {WORD}.")])
    assert {(it.ref, it.conversation) for it in first.forget("m1")} == {
        ("m1", "first"),
        ("c2.m2", "quoting"),
        ("c3.m1", "twin"),
    }
    assert absent(path, chat().fit([user("Plan a meal.")])) and twin.expand("m1") == "Hello. [forgotten]"


@pytest.mark.parametrize(("reply", "stays"), [(f"How long have you taken {WORD}?", False), ("OK.", True)])
def test_a_reply_that_was_under_way_goes_unless_it_says_nothing(chat, path, reply, stays):
    here = chat()
    here.fit([TOLD])
    here.forget("m1")
    request = here.fit([TOLD, assistant(reply), REST[1]])
    assert absent(path, request) and (assistant(reply) in request.messages) == stays


@pytest.mark.parametrize("reopened", [False, True])
def test_a_reply_after_its_user_was_deleted_is_refused(chat, location, reopened):
    here = chat("a", store=location)
    here.fit([TOLD])
    ctxfold.delete_user("ann", store=location)
    late = chat("a", store=location) if reopened else here
    with pytest.raises(StoreError, match="was deleted during this turn"):
        late.append(assistant(f"So you take {WORD}."))
    with pytest.raises(StoreError, match="was deleted during this turn"):
        late.fit([TOLD, call("c"), result("c", "Saved.")])
    assert ctxfold.list_conversations(store=location) == [] and WORD.encode() not in stored(location)
    assert late.fit(OPENING[:1]).messages == OPENING[:1]


@pytest.mark.parametrize("source", ["here", "another chat", "a deleted chat"])
def test_an_answer_of_the_recall_tool_that_was_under_way_is_kept_out(chat, path, source):
    here, history = chat(), [TOLD] * (source == "here") + [*REST]
    other = here if source == "here" else chat()
    other.fit([TOLD]), here.fit(history)
    history += lookup(here, "r", query="morning heart")
    assert WORD in history[-1]["content"]
    other.delete() if source == "a deleted chat" else other.forget("m1")
    assert absent(path, here.fit(history))


def test_only_the_answers_that_quote_it_go(chat):
    here, history = chat(), [TOLD, assistant("Right."), user("Take the m1 to Leeds, or bus p1."), *REST]
    here.fit(history)
    pin = here.pin("Call me Captain.")
    history += [*lookup(here, "a", ref="m3"), *lookup(here, "b", query="Leeds"), *lookup(here, "c", ref=pin.ref)]
    here.fit(history)
    assert [it.ref for it in here.forget("m1")] == ["m1"]
    assert [it.ref for it in here.forget(pin.ref)] == ["p1", "m11"]


def test_the_same_short_result_of_another_call_stays(chat):
    def asked(room):
        response = {"functionResponse": {"name": "light", "response": {"output": "the lamp is switched off"}}}
        called = {"functionCall": {"name": "light", "args": {"room": room}}}
        return [{"role": "model", "parts": [called]}, {"role": "user", "parts": [response]}]

    here, history = chat(), [{"role": "user", "parts": [{"text": "Check."}]}, *asked("hall"), *asked("attic")]
    here.fit(history)
    here.forget("m3")
    sent = here.fit([*history, *asked("shed")]).messages
    assert ["lamp" in text_of(message) for message in sent[2::2]] == [False, True, True]


def test_a_document_and_a_context_stay_out(chat, path):
    here, texts = chat(), [f"Payroll of {WORD}."]
    here.fit(OPENING[:1], documents=texts, context=[f"Badge: {WORD}"])
    here.forget("m2"), here.forget("t1")
    assert absent(path, here.fit(OPENING[:1], documents=[f" {texts[0]}\r\n"], context=[f"Badge: {WORD}"]))


@pytest.mark.parametrize("name", ["ann", None])
def test_a_backup_does_not_bring_it_back(chat, location, name):
    told, other = chat("told", store=location, user=name), chat("other", store=location, user=name)
    told.fit([*OPENING, user(f"I am allergic to {WORD}."), assistant(f"No {WORD}, then."), REST[1]])
    other.fit([user("Suggest a soup.")])
    backup = exported(location)
    told.forget("m3"), told.delete(), other.delete()
    assert imported(backup, location).added == 2
    assert absent(location, told.fit(), other.fit()) and told.expand("m5") == REST[1]["content"]


@pytest.mark.parametrize("same_store", [True, False])
def test_a_chat_that_is_imported_alone_keeps_only_refs_that_name_the_same_chat(chat, path, tmp_path, same_store):
    chat("told").fit([user(f"I am allergic to {WORD}.")])
    asking, history = chat("asking"), [user("Suggest a soup.")]
    asking.fit(history)
    asking.fit(history := [*history, *lookup(asking, "r", ref="c1.m1")])
    backup, target = exported(path, id="asking"), path if same_store else tmp_path / "target.db"
    asking.delete()
    chat("unrelated", store=target).fit(OPENING[:1])
    imported(backup, target)
    assert text_of(chat("asking", store=target).fit(history).messages).count(WORD) == 2 * same_store


def test_a_failed_export_leaves_the_earlier_file(chat, path, tmp_path, monkeypatch):
    chat().fit([TOLD])
    ctxfold.export_conversations(file := tmp_path / "backup.jsonl", store=path)
    before = file.read_text()
    query_store(path, "DELETE FROM record_rows WHERE position = 1")
    with pytest.raises(StoreError, match="damaged"):
        ctxfold.export_conversations(file, store=path)
    assert file.read_text() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"raw": {"role": "user", "content": "Hi", "x": json.loads("[" * 150 + "]" * 150)}}, "100 levels"),
        ({"raw": {"role": "user", "content": "long " * 400}}, "longer than 2,000"),
        ({"at": "9999-12-31T23:59:59"}, "no time"),
        ({"kind": "copies", "last": 1, "count": 10**9}, "1,000,000 messages"),
    ],
)
def test_an_import_past_a_limit_is_refused(chat, path, tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr(transfer, "MOST_LINE_CHARACTERS", 2000)
    chat().fit([TOLD])
    rows = [row | change if row["kind"] == "message" else row for row in map(json.loads, exported(path).splitlines())]
    with pytest.raises(InputError, match=f"line 4: .*{cause}"):
        ctxfold.import_conversations(io.StringIO("\n".join(map(json.dumps, rows))), store=tmp_path / "new.db")


@pytest.mark.parametrize("at", ["0001-01-01T00:00:00", "0001-01-01T00:00:00+08:00", "9999-12-31T23:59:59-05:00"])
def test_the_least_and_the_greatest_time_count_as_none(chat, at):
    chat().append(TOLD, at=at)
    other = chat()
    assert other.fit([user("What do I take for my heart?")]).messages and other.search("heart morning")[0].at is None


def test_what_an_edit_left_behind_can_be_found_and_forgotten(chat, path):
    here = chat(user=None)
    here.fit([*OPENING, user("Which buses go south?"), assistant("Line nine."), TOLD])
    here.fit([*OPENING, REST[1]])
    assert here.search(WORD) == [] == here.search("trains", abandoned=True)
    [hit] = here.search(WORD, abandoned=True)
    assert [(it.ref, it.text) for it in here.forget(hit.ref)] == [("m5", hit.text)] and absent(path)


def _kept_of(text, store, way):
    """Every hash that a store has after this text was forgotten or masked."""
    history = [*OPENING, user(text), *REST]
    settings = {"redact": "secrets" if way == "masked" else None, "bound_thinking": way == "forgotten"}
    with ctxfold.Conversation("a", store=store, user="ann", budget=4000, **settings) as here:
        here.fit(history)
        if way == "forgotten":
            here.forget("m3")
    return re.findall(r'"~?[0-9a-f]{16,32}"', exported(store))


@pytest.mark.parametrize("way", ["forgotten", "masked"])
@pytest.mark.parametrize("text", ["My PIN is {}.", "我的密码是{}。", "Good morning. The PIN is {}. Thanks a lot."])
def test_the_hashes_do_not_tell_a_pin_from_many_others(tmp_path, text, way):
    first, alike, other = (_kept_of(text.format(pin), tmp_path / f"{pin}.db", way) for pin in (4417, 9907, 4418))
    assert first == alike != other


def test_a_forgotten_pin_stays_out_and_takes_no_other_with_it(chat, path):
    old, alike = user("My PIN is 4417."), user("My PIN is 9907.")
    here, history, other = chat("here"), [*OPENING, old, *REST], chat()
    here.fit(history), other.fit([alike])
    backup = exported(path)
    assert [it.ref for it in here.forget("m3")] == ["m3"] and imported(backup, path) == (0, 2)
    for again in (here, chat("here"), chat("new"), chat("new")):
        assert again.fit(history).messages[-3:-1] == [user("[forgotten]"), REST[0]]
    assert {it.messages for it in ctxfold.list_conversations(store=path)} == {1, 5} and "is 4417" not in exported(path)
    assert here.fit([*OPENING, user("My PIN is 4471.")]).messages[-1]["content"].endswith("My PIN is 4471.")


def test_two_masked_pins_with_one_hash_are_each_sent_as_given(chat):
    here, said = chat(redact="secrets"), [user("My PIN is 4417."), assistant("No."), user("My PIN is 9907.")]
    for message in said:
        here.append(message)
    assert here.fit().messages == said

"""What is forgotten or deleted is gone from every request and from the store's bytes, and nothing else is."""

import json
import os
import random
import signal
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxfold
from ctxfold import Conversation, RefError, core
from ctxfold.formats import FORMATS
from ctxfold.stores import open_store, sqlite
from ctxfold.stores.sql import index
from tests import histories
from tests.chats import assistant, call, prose, result, small_talk, text_of, user
from tests.core.promises import METER
from tests.memory.samples import stored
from tests.provider_rules import BoundThinking, refusals
from tests.stores.helpers import FORK, query_store
from tests.stores.make_fixture import embed

WORD = "zebraquartz"
PRIVATE = user(f"I am always allergic to {WORD}, so never suggest it to me.")
ASK = user("What did I say earlier that I am allergic to?")
HISTORY = [user("The ferry leaves from pier nine."), assistant("Noted."), PRIVATE, assistant("I see."), *small_talk(25)]


def summarize(prompt):
    return f"The user is allergic to {WORD}." if WORD in prompt else "The user asked for scenes to be described."


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(index, "BLOCK_SIZES", (32, 8))


def quoted_everywhere(chat, location):
    """The word stands in folds, summaries, excerpts, vectors, opening quotations and an answer of the recall tool."""
    first = chat("first", store=location, budget=1500, summarizer=summarize, embedder=embed)
    assert WORD in text_of(first.fit([*HISTORY, ASK]).messages)
    first.unpin(next(pin.ref for pin in first.pins if WORD in pin.text))
    second = chat("second", store=location, budget=1500, embedder=embed)
    assert WORD in text_of(second.fit([ASK]).messages)
    history = [ASK]
    for id, arguments in (("r", {"query": "allergic"}), ("s", {"ref": "C01.M3"})):
        history += [call(id, "recall_history", **arguments), result(id, answer := second.recall_tool(arguments))]
    history.append(assistant("Found it."))
    history += [*small_talk(20, 40), user("Go on.")]
    assert WORD in answer and second.fit(history).report.folded and WORD.encode() in stored(location)
    return first, second, history


@pytest.mark.parametrize(
    ("location", "way"),
    [("sqlite", "here"), ("sqlite", "without a user"), ("postgres", "from another chat")],
    indirect=["location"],
)
def test_a_forgotten_message_is_gone_from_all_that_drew_on_it(chat, location, small_blocks, way):
    first, second, history = quoted_everywhere(chat, location)
    if way == "from another chat":
        second.forget("c1.m3")
    else:
        (first if way == "here" else chat("first", store=location, user=None)).forget("m3")
    assert WORD.encode() not in stored(location)
    requests = [first.fit([*HISTORY, ASK]), second.fit(history), chat(store=location).fit([ASK])]
    assert WORD not in text_of([request.messages for request in requests])
    assert [refusals("openai", request.messages) for request in requests] == [[], [], []]
    assert not [hit for each in (first, second) for hit in each.search(WORD, 99) if hit.ref in ("m3", "c1.m3")]
    assert [each.search("ferry pier")[0].text for each in (first, second)] == [HISTORY[0]["content"]] * 2
    with pytest.raises(RefError, match="m3 was forgotten"):
        first.expand("m3")
    first.close()  # stores its last summaries
    assert WORD.encode() not in stored(location)


@pytest.mark.parametrize(("location", "way"), [("sqlite", "delete"), ("postgres", "prune")], indirect=["location"])
def test_deleting_a_chat_removes_what_others_quoted_of_it(chat, location, small_blocks, way):
    first, second, history = quoted_everywhere(chat, location)
    if way == "delete":
        assert first.delete()
    else:
        now = datetime.now(UTC)
        second.pin("Be brief.")
        with closing(open_store(location)) as store:
            assert core.prune(store, now) == 1
    assert WORD not in text_of(second.fit(history).messages) and second.search("ferry pier")[0].conversation != "first"
    assert WORD.encode() not in stored(location) and b"pier nine" not in stored(location)
    assert chat(store=location).search("scene 45")[0].conversation == "second"
    second.delete()
    assert query_store(location, "SELECT * FROM conversations") == []  # the user's name goes with their last chat


def test_its_vectors_are_zeroed(chat, location):
    here = chat(store=location, embedder=embed)
    here.fit(HISTORY[:4])
    here.search("ferry"), chat(store=location, embedder=embed).search("ferry")
    here.forget("m3")
    rows = [embedding for (embedding,) in query_store(location, "SELECT embedding FROM vectors")]
    assert sum(not set(row) - {0, *"[0,]"} for row in rows) == 2 < len(rows)  # its own, and that in the user's index


def test_deleting_a_user_leaves_nothing_of_them_and_all_of_others(chat, location):
    _, second, _ = quoted_everywhere(chat, location)
    kept = [chat("x", store=location, user="bo"), chat("y", store=location, namespace="other")]
    for each in kept:
        each.append(user("The kiln is hot."))
    assert {listing.id for listing in ctxfold.delete_user("ann", store=location)} == {"first", "second"}
    assert not [word for word in (WORD, "allergic", "ferry", "second") if word.encode() in stored(location)]
    assert [each.search("kiln")[0].ref for each in kept] == ["m1", "m1"] and second.search("ferry") == []
    assert ctxfold.delete_user("ann", store=location) == []


@pytest.mark.parametrize("store", ["memory", "file"])
def test_it_stays_out_however_the_history_comes_again(path, store):
    with Conversation(store=path if store == "file" else None, budget=20_000) as chat:
        chat.fit(HISTORY)
        chat.fit([user("An edit."), *HISTORY[1:]])  # the rest is stored as copies
        chat.forget(chat.search(WORD)[0].ref)
        reworded = {"role": "user", "name": "ann", "content": [{"type": "text", "text": PRIVATE["content"]}]}
        for history in (
            HISTORY,
            [user("Another."), PRIVATE],
            [reworded, *HISTORY[3:]],
            [*HISTORY, PRIVATE, *HISTORY[:2]],
        ):
            sent = chat.fit(history).messages
            assert len(sent) == len(history) and WORD not in text_of(sent) and chat.search(WORD) == []
        assert chat.search("forgotten") == []
        assert store == "memory" or WORD.encode() not in stored(path)


def test_a_message_that_was_said_twice_is_stored_once_and_forgotten_twice(chat, path):
    here, history = chat(), [PRIVATE, assistant("I see."), PRIVATE]
    here.fit(history)
    here.forget("m3")
    assert here.fit(history).messages == [user("[forgotten]"), history[1], user("[forgotten]")]
    assert WORD.encode() not in stored(path)


def test_forgetting_a_short_answer_leaves_its_like(chat):
    here, history = chat(), [user("no"), assistant("Sure?"), user("no"), assistant("Really?")]
    here.fit(history)
    here.forget("m3")
    sent = here.fit([*history, user("no")]).messages
    assert [message["content"] for message in sent[::2]] == ["no", "[forgotten]", "no"]


@pytest.mark.parametrize("text", [PRIVATE["content"], "PIN 4417"])
def test_it_stays_out_if_the_client_changes_its_white_space(chat, path, text):
    here = chat()
    here.fit([user(text), call("a"), result("a", f"It is\n{WORD}.")])
    here.forget("m1"), here.forget("m3")
    sent = here.fit([user(f"{text}\n"), call("a"), result("a", f"It is\r\n{WORD}.\n")]).messages
    assert [message["content"] for message in sent[::2]] == ["[forgotten]"] * 2
    assert WORD.encode() not in stored(path) and text.encode() not in stored(path)


@pytest.mark.parametrize("arguments", [{"query": "allergic"}, {"ref": "c1.m1"}])
@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda answer: json.dumps({"asked": prose(1, 3), "result": json.dumps(answer)}),
        lambda answer: json.dumps(answer).replace("<", "\\u003c").replace(">", "\\u003e"),
    ],
    ids=["a string", "twice, in an object", "safe for HTML"],
)
def test_an_answer_of_the_recall_tool_is_erased_though_it_was_encoded_as_json(chat, path, arguments, encode):
    chat().fit([PRIVATE])
    here = chat()
    history = [ASK, call("r", "recall_history", **arguments), result("r", encode(here.recall_tool(arguments)))]
    assert WORD in here.fit(history).messages[-1]["content"]
    here.forget("c1.m1")
    assert WORD not in text_of(here.fit(history).messages) and WORD.encode() not in stored(path)


def test_the_versions_that_a_message_replaced_are_forgotten_with_it(chat, path):
    here = chat()
    for word in ("leter", "lettre", "letter"):
        edited = [
            user(f"I work at {WORD}, so write a {word}."),
            assistant(f"Here is a {word} to {WORD}, as you asked."),
        ]
        here.fit([*HISTORY[:2], *edited])
    here.fit([user("The ferry leaves from pier ten."), HISTORY[1], *edited])
    for hit in here.search(WORD):
        here.forget(hit.ref)
    assert WORD.encode() not in stored(path) and here.fit(HISTORY[:2]).messages == HISTORY[:2]


def test_only_the_same_result_is_forgotten_in_an_earlier_version(chat, path):
    calls = assistant([{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in "ab"])
    here = chat()
    for texts in ((f"The diagnosis is {WORD}.", "The kiln is hot."), ("The diagnosis …", "The kiln …")):
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": text} for id, text in zip("ab", texts, strict=True)
        ]
        here.fit([user("Read both."), calls, user(blocks)])
    here.forget("m4.1")
    assert WORD.encode() not in stored(path) and b"kiln is hot" in stored(path)


def test_a_message_that_moved_or_is_short_is_not_kept_out_as_an_earlier_version(chat):
    here, later = chat(), [*HISTORY[:2], user("yes")]
    for history in ([user("yes")], HISTORY[:2], [PRIVATE, assistant("I see."), *HISTORY[:2]]):
        here.fit(history)
    here.forget(here.search(WORD)[0].ref)
    assert here.fit([PRIVATE, assistant("I see."), *later]).messages[2:] == later


def test_one_result_of_several_is_forgotten(chat, path):
    def history(other):
        calls = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in "ab"]
        texts = {"a": f"The diagnosis is {WORD}.", "b": other}
        results = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in texts.items()]
        return [user("Read both."), assistant(calls), user([*results, {"type": "text", "text": "Hurry up."}])]

    here = chat()
    here.fit(history("The kiln is hot."))
    here.search("kiln")
    here.forget("m3.1")
    assert [hit.ref for query in ("kiln", "hurry", WORD) for hit in here.search(query)] == ["m3.2", "m3"]
    assert chat().search("kiln")[0].ref == "c1.m3.2"
    for other in ("The kiln is hot.", "[cleared by the client]"):
        sent = text_of(here.fit(history(other)).messages)
        assert other in sent and "Hurry up." in sent and WORD not in sent
    assert WORD.encode() not in stored(path)


def test_a_document_and_a_given_pin_are_forgotten(chat, path):
    here, documents = chat(budget=1500), [f"Payroll: {WORD}."]
    pin = here.pin(f"Call me {WORD}.")
    here.fit(small_talk(20), documents=documents)
    here.forget(pin.ref), here.forget(here.search("payroll")[0].ref)
    assert WORD not in text_of(here.fit(small_talk(20), documents=documents).messages) and here.pins == []
    assert WORD.encode() not in stored(path)


def test_a_ref_that_names_nothing_changes_nothing_and_neither_does_forgetting_twice(chat, path):
    here = chat(budget=1500)
    with pytest.raises(RefError):
        here.forget("m1")
    here.fit(HISTORY)
    here.forget("m1")
    here.fit(HISTORY)
    before = query_store(path, "SELECT * FROM journal")
    for ref in ("m999", "m0", "m2.1", "p1", "p3.1", "c9.m1", "everything", None):
        with pytest.raises(RefError):
            here.forget(ref)
    here.forget("m1")
    assert query_store(path, "SELECT * FROM journal") == before


def test_thinking_that_was_signed_for_the_forgotten_is_dropped(chat):
    here, claude, history = chat(format="anthropic", bound_thinking=True), BoundThinking(), [PRIVATE]
    for turn in range(4):
        if turn == 2:
            here.forget("m1")
        sent = here.fit(history).messages
        assert claude.refusals(sent) == []
        reply = assistant(
            [{"type": "thinking", "thinking": "Hm.", "signature": f"s{turn}"}, {"type": "text", "text": "So."}]
        )
        claude.replied(reply, sent)
        history += [reply, user(prose(turn, 1))]
    assert "s2" in text_of(sent)


@settings(max_examples=settings().max_examples * 2 // 3)
@given(st.sampled_from(sorted(FORMATS)), st.integers(0, 2**32), st.booleans())
def test_whichever_message_is_forgotten_the_request_is_valid(format_name, seed, linked):
    rng = random.Random(seed)
    history = histories.history(rng, format_name, 3, linked=linked)
    body = history[history[0].get("role") == "system" :]
    with Conversation(format=format_name, budget=10**6) as chat:
        chat.fit(history)
        for number in rng.sample(range(1, len(body) + 1), min(len(body), 3)):
            chat.forget(f"m{number}")
            message = FORMATS[format_name].read(body[number - 1], METER)
            texts = (message.text, *(call.arguments for call in message.calls), *(r.text for r in message.results))
            left = chat._core.inspect(lambda log, number=number: log.record(number))
            assert left.erased and not [text for text in texts if len(text) > 20 and text in text_of(left.raw)]
            assert refusals(format_name, chat.fit(history).messages) == []


def _forget_until_killed(path, step):
    steps, connect = count(), sqlite._connect

    def traced(*arguments):
        connection = connect(*arguments)
        connection.set_trace_callback(lambda _: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
        return connection

    sqlite._connect = traced
    Conversation("first", store=path, user="ann").forget("m3")


def test_a_kill_at_any_point_forgets_all_of_it_or_none(chat, path, small_blocks):
    for each in quoted_everywhere(chat, path)[:2]:
        each.close()
    original, outcomes = path.read_bytes(), []
    everything = "SELECT body FROM records UNION ALL SELECT counts FROM passages"
    step, stride = 0, 64
    while stride:  # the steps get shorter towards the end, where the commit is
        path.write_bytes(original)
        process = FORK.Process(target=_forget_until_killed, args=(path, step + stride))
        process.start()
        process.join()
        outcomes.append(tuple(query_store(path, everything)))
        step, stride = (step + stride, stride) if process.exitcode == -signal.SIGKILL else (step, stride // 4)
    assert sorted(WORD in repr(outcome) for outcome in set(outcomes)) == [False, True]

"""A conversation over time: edits, dropped and compacted histories, pins, usage and concurrency."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

import ctxfold
from tests.chats import assistant, small_talk, system, text_of, user

RULE = "Never deploy on a Friday."
OPENING = [user(RULE), assistant("Understood."), user("Read me the note."), assistant("It says: vault code zx-4471.")]
CHAT = [*OPENING, *small_talk(30), user("Thanks!")]
MORE = [assistant("You are welcome."), user("Bye!")]


@pytest.fixture
def chat(tmp_path):
    with ctxfold.Conversation("chat", store=tmp_path / "memory.db", budget=2000) as conversation:
        yield conversation


def knows_the_code(chat):
    return any("zx-4471" in hit.text for hit in chat.search("vault code"))


def test_dropped_messages_stay_recallable_and_their_pins_stay(chat):
    chat.fit(CHAT)
    assert RULE in text_of(chat.fit(CHAT[-7:] + MORE).messages)
    assert knows_the_code(chat)


@pytest.mark.parametrize("kept", [0, 5])
def test_compacted_messages_stay_recallable_and_their_pins_stay(chat, kept):
    chat.fit(CHAT)
    compacted = [
        user("Summary: we described scenes."),
        assistant("Go on."),
        *CHAT[len(CHAT) - kept :],
        *MORE[not kept :],
    ]
    assert RULE in text_of(chat.fit(compacted, compacted=not kept).messages)
    assert knows_the_code(chat)


def test_a_compaction_announced_with_the_request_for_its_summary_is_understood(chat):
    chat.fit([*CHAT, assistant("Welcome."), user("Summarize all this.")], compacted=True)
    assert RULE in text_of(chat.fit([user("Summary: we described scenes.")]).messages)
    assert knows_the_code(chat)


def test_a_message_removed_from_the_middle_never_comes_back(chat):
    chat.fit(CHAT)
    assert knows_the_code(chat)
    edited = [*CHAT[:2], *CHAT[4:], assistant("Welcome."), user("What was the vault code in the note?")]
    assert "zx-4471" not in text_of(chat.fit(edited).messages)
    assert not knows_the_code(chat)
    with pytest.raises(ctxfold.RefError):
        chat.expand("m4")


def test_an_edit_takes_a_pin_with_it(chat):
    chat.fit(CHAT)
    assert RULE not in text_of(chat.fit([user("Hello."), *CHAT[1:]]).messages)
    assert chat.pins == []


def test_a_new_system_prompt_or_a_new_tail_does_not_undo_a_fold(chat):
    first = chat.fit([system("It is Monday."), *CHAT])
    second = chat.fit([system("It is Tuesday."), *CHAT[:-1], user("Many thanks!")])
    assert first.report.folded
    assert not second.report.folded
    assert second.messages[1:-1] == first.messages[1:-1]


def test_appending_gives_what_passing_the_history_gives(chat):
    for message in (system(), *CHAT):
        chat.append(message)
    appended, passed = chat.fit().messages, ctxfold.fit([system(), *CHAT], budget=2000).messages
    assert appended[2:] == passed[2:]  # only what arrived live has a date, so the records differ
    assert appended[1]["content"].splitlines()[3:5] == passed[1]["content"].splitlines()[2:4]


def test_a_message_keeps_the_time_that_it_was_given(chat):
    chat.append(user("The vault code is zx-4471."), at="2026-03-04T10:00:00")
    assert chat.search("vault")[0].at == datetime(2026, 3, 4, 10)
    with pytest.raises(ctxfold.InputError, match="ISO 8601"):
        chat.append(user("Hello."), at="last week")


def test_fold_folds_below_the_trigger(chat):
    messages = [*small_talk(12), user("Thanks!")]
    assert not chat.fit(messages).report.folded
    chat.fold()
    assert chat.fit(messages).report.compression_ratio > 0.3


def test_a_given_pin_is_appended_then_folded_in_and_can_be_taken_back(chat):
    before = chat.fit(CHAT).messages
    pin = chat.pin("Use the staging database.")
    after = chat.fit(CHAT + MORE).messages
    assert after[: len(before)] == before
    assert pin.text in text_of(after[len(before) :])
    assert pin.text in text_of(chat.fit(CHAT + MORE + small_talk(20)[1:-1]).messages[0])
    chat.unpin(pin.ref)
    assert pin.text not in text_of(chat.fit().messages)


def test_only_given_pins_can_exceed_the_budget(chat):
    rules = [[user(f"Never touch the server named host-{n}."), assistant("Fine.")] for n in range(300)]
    fitted = chat.fit([*(message for pair in rules for message in pair), user("Restart host-7 now.")])
    assert "Never touch the server named host-7." in text_of(fitted.messages)
    assert any(missing.kind == "pin" for missing in fitted.report.missing)
    chat.pin("Mind this. " * 1000)
    with pytest.raises(ctxfold.BudgetError, match="pins"):
        chat.fit()


def test_reported_usage_corrects_the_estimate(chat):
    messages = [*small_talk(12), user("Thanks!")]
    counted = chat.fit(messages).report.tokens_after
    report = chat.fit(messages + MORE, usage={"prompt_tokens": counted * 2}).report
    assert report.tokens_before > counted * 1.9
    assert report.folded


def test_changing_a_result_changes_nothing_stored(chat):
    first = chat.fit(CHAT)
    expected = text_of(first.messages)
    for message in first.messages:
        message["content"] = "changed"
    assert text_of(chat.fit(CHAT).messages) == expected


def test_callers_that_decide_at_once_send_the_same(tmp_path):
    def fit(_):
        with ctxfold.Conversation("chat", store=tmp_path / "memory.db", budget=2000) as chat:
            return chat.fit(CHAT)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(fit, range(6)))
    assert all(fitted.messages == results[0].messages for fitted in results)
    assert sum(fitted.report.folded for fitted in results) == 1


def test_afit_gives_what_fit_gives(chat):
    assert asyncio.run(chat.afit(CHAT)).messages == ctxfold.fit(CHAT, budget=2000).messages


def test_a_deleted_conversation_starts_anew_and_a_closed_one_says_so(chat):
    chat.fit(CHAT)
    assert chat.delete()
    assert (chat.search("vault code"), chat.pins) == ([], [])
    chat.close()
    with pytest.raises(ctxfold.StoreError, match="closed"):
        chat.fit(CHAT)


@pytest.mark.parametrize(
    "bad", ["hello", [42], [user("Hi."), {"content": "no role"}], [{"role": "user", "content": 5}]]
)
def test_bad_input_is_refused_and_changes_nothing(chat, bad):
    before = chat.fit(CHAT).messages
    with pytest.raises(ctxfold.InputError, match="messages"):
        chat.fit(bad)
    assert chat.fit(CHAT).messages == before


@pytest.mark.parametrize("between", ["\n", " ", ""], ids=["lines", "one line", "Chinese"])
def test_a_prompt_that_tells_the_time_is_stored_once(tmp_path, between):
    rules = between.join(f'Rule {n} is to be "kind"{"." if between else "。"}' for n in range(300))
    store = tmp_path / "memory.db"
    for minute in range(20):
        prompt = {"role": "system", "content": f"It is 12:{minute}。{rules}{between}Turn {minute // 2}. \ud83d"}
        with ctxfold.Conversation("a", store=store, budget=9000 + minute) as chat:  # read afresh each time
            chat.fit([prompt, user("Hi.")])
        with ctxfold.Conversation("a", store=store, budget=8000) as chat:
            assert chat.fit().messages == [prompt, user("Hi.")]
    assert store.read_bytes().count(b"Rule 150 ") == 1


@pytest.mark.parametrize(
    "at", ["0001-01-01", "0002-01-01T00:00+14:00", "0999-01-01", "1969-12-31", "9998-12-31T23:59-12:00", "9999-12-31"]
)
def test_an_odd_time_breaks_no_chat_of_its_user(tmp_path, at):
    settings = {"store": tmp_path / "memory.db", "user": "ann", "budget": 4000, "fold_on": "cost"}
    with ctxfold.Conversation("odd", **settings) as odd, ctxfold.Conversation("new", **settings) as new:
        odd.append(user("I am allergic to peanuts since last week."), at=at)
        for chat in (odd, new):
            chat.append(user("What did I say last month that I am allergic to?"))
            assert "peanuts" in str(chat.fit().messages) and chat.search("peanuts yesterday")

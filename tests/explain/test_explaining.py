import json
import pickle
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxfold
from ctxfold import Conversation
from ctxfold.formats import FORMATS
from tests.chats import assistant, call, prose, result, small_talk, system, text_of, tool_rounds, user
from tests.core.promises import METER
from tests.explain.talks import DETAIL, chat_with_detail, live, long_job, page, request_ends
from tests.histories import history


def where(fitted, text):
    return [(place.layer, place.part, place.ref) for place in fitted.report.explain(text).places]


def only_omission(fitted, text=DETAIL):
    explanation = fitted.report.explain(text)
    assert not explanation.in_request and text not in text_of(fitted.messages)
    [omission] = explanation.left_out
    return omission


def test_it_names_the_layer_and_the_message_that_have_a_text():
    chat = Conversation(budget=4000)
    chat.pin("Sign as Ottoline.")
    tools = [{"type": "function", "function": {"name": "read", "description": "Opens a ledger."}}]
    fitted = live(chat, long_job(), tools=tools, documents=["The ferry leaves at dawn."])
    chat.pin("Bill the co-op.")
    fitted = chat.fit([*long_job(), user("Then the tides.")], tools=tools, documents=["The ferry leaves at dawn."])
    assert where(fitted, "careful assistant") == [("system", "the system prompt", "")]
    assert where(fitted, "a ledger") == [("tools", "the tool definitions", "")]
    assert where(fitted, "ferry") == [("documents", "document", "m2")]
    assert where(fitted, "Ottoline") == [("warm", "the pins", "")]
    assert where(fitted, "co-op") == [("warm", "pin", "p2")]
    assert where(fitted, "tides") == [("hot", "user", "m45")]
    assert where(fitted, '"page": 19') == [("hot", "call of lookup", "m43")]
    assert ("hot", "result of lookup", "m44") in where(fitted, prose(19, 2))


def test_a_quoted_text_is_in_the_record_and_its_message_is_folded():
    fitted = live(Conversation(budget=3000), [user("The ticket is FIN-2041."), *small_talk(40)[1:], user("A haiku.")])
    explanation = fitted.report.explain("FIN-2041")
    assert where(fitted, "FIN-2041") == [("warm", "the record", "")]
    assert [(omission.ref, omission.action) for omission in explanation.left_out] == [("m1", "folded")]
    assert explanation.advice == []


def test_a_recalled_text_is_in_the_excerpts():
    messages = [*chat_with_detail(60, at=2)[:-1], user("What did you say earlier about the heron and the lighthouse?")]
    assert ("recalled", "the excerpts for m121", "") in where(live(Conversation(budget=3000), messages), DETAIL)


@pytest.mark.parametrize("at", [2, 30, 45])
def test_it_names_the_fold_at_which_a_text_really_left(at):
    chat, messages, folds, left = Conversation(budget=2000), chat_with_detail(70, at), 0, None
    for end in request_ends(messages):
        fitted = chat.fit(messages[:end])
        folds += fitted.report.folded
        if end > 2 * at + 1 and not left and messages[2 * at + 1] not in fitted.messages:
            left = folds, end, fitted.report.tokens_before
    omission = only_omission(fitted)
    assert (omission.ref, omission.part, omission.action) == (f"m{2 * at + 2}", "assistant", "folded")
    assert omission.fold == left[0] < folds
    assert f"made at m{left[1]}," in omission.reason
    assert f"a history of {left[2]:,} tokens to a budget of 2,000" in omission.reason
    assert DETAIL in omission.quote and DETAIL in chat.expand(omission.ref)


def test_it_says_when_the_record_stopped_quoting_a_text():
    chat, messages = Conversation(budget=2000, strategy="summary"), [*small_talk(150), user("Go on.")]
    folds, quoted_at = 0, {}
    for end in request_ends(messages):
        fitted = chat.fit(messages[:end])
        folds += fitted.report.folded
        for scene in re.findall(r"user: (Describe scene \d+\.)", fitted.messages[0]["content"]):
            quoted_at[scene] = folds
    scene, last = next((scene, last) for scene, last in quoted_at.items() if last < folds)
    assert f"had the text until fold {last + 1} " in only_omission(fitted, scene).reason


def test_a_result_that_was_cut_on_arrival_blames_no_fold():
    messages = [user("Read it."), call("c", "read"), result("c", page(300))]
    omission = only_omission(ctxfold.fit(messages, budget=20_000, fresh_result_tokens=500))
    assert (omission.ref, omission.part, omission.action, omission.fold) == ("m3", "result of read", "reduced", None)
    assert "fresh_result_tokens" in omission.reason
    later = live(Conversation(budget=3000, fresh_result_tokens=500), [*messages, *tool_rounds(12)])
    assert "when the output arrived" in only_omission(later).reason
    assert "has since been folded" in only_omission(later).reason


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"strategy": "window"}, "the strategy window keeps only the latest turns"),
        ({"fold_on": "message"}, "fold_on is message"),
        ({"budget": 2000, "fold_on": "cost"}, "fold_on is cost"),
        ({"budget": 2000, "max_hot_messages": 4}, "at most 4 messages"),
    ],
)
def test_it_names_the_setting_behind_a_fold(chosen, cause):
    assert cause in only_omission(live(Conversation(**{"budget": 9000} | chosen), chat_with_detail(30, at=1))).reason


def test_a_fold_on_demand_is_not_blamed_on_the_budget():
    chat = Conversation(budget=50_000)
    chat.fold()
    reason = only_omission(chat.fit(long_job())).reason
    assert "on demand" in reason and "budget" not in reason


def test_what_the_caller_took_away_is_not_blamed_on_a_fold():
    chat, talk = Conversation(budget=50_000), [*small_talk(30), user("Go on.")]
    chat.fit([*talk[:-1], user("The password is swordfish.")], documents=["The ferry leaves at dawn."])
    edited = chat.fit(talk)
    assert only_omission(edited, "swordfish").action == "replaced"
    assert (edited.report.explain("swordfish").advice, edited.report.explain("swordfish").original) == ([], None)
    assert "not passed with this request" in only_omission(edited, "ferry").reason
    cut = chat.fit([*talk[40:], assistant("Yes."), user("More.")])
    assert "client no longer sends" in only_omission(cut, prose(-1, 7)).reason


def test_context_is_in_the_request_for_its_own_turn():
    chat = Conversation(budget=1500)
    assert where(chat.fit([user("When?")], context=["It is 14:05 in Lisbon."]), "Lisbon") == [
        ("context", "context", "t1")
    ]
    fitted = chat.fit([user("When?"), assistant("Now."), user("More.")], context=[page(400)])
    assert "for its own turn only" in only_omission(fitted, "Lisbon").reason
    assert (only_omission(fitted).ref, only_omission(fitted).action) == ("t3", "reduced")
    assert DETAIL in fitted.expand(fitted.report.explain(DETAIL).original)


def test_a_report_explains_its_own_request_after_the_conversation_has_moved_on():
    chat, messages = Conversation(budget=4000), long_job()
    first = chat.fit(messages[:4])
    live(chat, [*messages, user("Count the puffins.")])
    chat.fit([system(), user("Start again.")])
    assert where(first, DETAIL) == [("hot", "result of read", "m3")]
    assert only_omission(first, "puffins").action == "later"


@pytest.mark.parametrize(
    "typed",
    ["fin-2041", "  FIN-2041\n", "second line", "first  second", 'say "hi"', "钥匙", "café", "cafe\u0301", "a.*b"],
)
def test_a_text_is_found_as_a_person_would_type_it(typed):
    escaped = call("c")
    escaped["tool_calls"][0]["function"]["arguments"] = json.dumps({"t": 'first\nsecond line, say "hi", 钥匙, café'})
    fitted = ctxfold.fit([user("It is FIN-2041, or a.*b."), escaped, result("c", "ok")], budget=1000)
    explanation = fitted.report.explain(typed)
    assert explanation.in_request and explanation.whole_words


def test_a_longer_word_does_not_pass_for_the_text():
    messages = [user("Read."), call("c"), result("c", page(300)), assistant("See the lighthouses."), user("Why?")]
    report = ctxfold.fit(messages, budget=20_000, fresh_result_tokens=300, strategy="summary").report
    assert not report.explain("lighthouse").in_request
    assert "inside a longer word: hot, m4" in str(report.explain("lighthouse"))
    assert str(report.explain("ighthouses")).startswith('"ighthouses", found only inside a longer word, is in')


def test_thinking_is_searched_last_and_named_as_such():
    thought = {"role": "assistant", "content": "Done.", "reasoning_content": "Perhaps the puffins."}
    fitted = ctxfold.fit([user("Go."), thought, user("More.")], budget=1000)
    assert where(fitted, "puffins") == [("hot", "thinking or another field", "")]
    folded = ctxfold.fit([user("Go."), thought, *small_talk(40), user("More.")], budget=1500)
    assert only_omission(folded, "puffins").action == "folded"


def test_a_text_that_never_came_is_not_found():
    explanation = ctxfold.fit(long_job(), budget=3000).report.explain("puffins")
    assert (explanation.in_request, explanation.left_out, explanation.advice) == (False, [], [])
    assert str(explanation).startswith('"puffins" was not found.')


@pytest.mark.parametrize("text", ["", " \n", None, 7, "x" * 10_001])
def test_it_refuses_what_is_no_text_to_look_for(text):
    with pytest.raises(ctxfold.InputError, match="text to look for"):
        ctxfold.fit([user("Hello.")], budget=100).report.explain(text)


def test_a_pickled_report_says_that_it_cannot_explain():
    with pytest.raises(ctxfold.InputError, match="pickled"):
        pickle.loads(pickle.dumps(ctxfold.fit([user("Hello.")], budget=100))).report.explain("Hello")


@settings(max_examples=10)
@given(
    st.sampled_from(list(FORMATS)),
    st.integers(0, 2**32),
    st.sampled_from(["hybrid", "summary", "window", "retrieval"]),
    st.booleans(),
)
def test_it_is_in_the_request_exactly_if_the_model_can_read_it_there(format_name, seed, strategy, broken):
    rng = random.Random(seed)
    messages = history(rng, format_name, 12, broken=broken, linked=rng.random() < 0.5)
    fitted = ctxfold.fit(messages, budget=rng.choice([1000, 3000]), format=format_name, strategy=strategy)

    def texts(raws):
        read = [FORMATS[format_name].read(raw, METER) for raw in raws]
        return [text for m in read for text in (m.text, *(result.text for result in m.results)) if text.strip()]

    shown = [" ".join(text.lower().split()) for text in texts(fitted.messages)]
    lines = sorted({line for text in texts(messages) for line in text.splitlines() if 30 < len(line) < 2000})
    for line in rng.sample(lines, min(len(lines), 12)):
        explanation = fitted.report.explain(line)
        assert explanation.places or explanation.left_out
        has_it = any(" ".join(line.lower().split()) in text for text in shown)
        assert has_it == (explanation.in_request or "inside a longer word" in "".join(explanation.notes))
        assert all(place.part != "a message" for place in explanation.places)
        assert "in the request without this part" not in str(explanation)

"""What callers do that the manual does not ask for."""

import pytest

import ctxfold
from tests.chats import assistant, call, prose, result, small_talk, system, user


@pytest.mark.parametrize("settings", [{}, {"strategy": "window"}, {"fresh_result_tokens": 60}])
def test_keeping_the_last_request_as_the_history_gives_the_same_requests(tmp_path, settings):
    careful = ctxfold.Conversation(budget=1200, **settings)
    whole = [system(), user("Never use emojis. The ticket is FIN-2041."), assistant("Noted.")]
    kept, folds = list(whole), 0
    for turn in range(24):
        asked = user("Which ticket did I mention earlier?") if turn % 9 == 8 else small_talk(1, turn)[0]
        looked_up = [call(f"c{turn}", page=turn), result(f"c{turn}", prose(turn, 12))]
        for new in ([asked], looked_up) if turn % 4 == 0 else ([asked],):
            whole += new
            with ctxfold.Conversation("c", store=tmp_path / "m.db", budget=1200, **settings) as chat:
                if turn == 15:
                    chat.pin("Use staging."), careful.pin("Use staging.")
                fitted = chat.fit(kept + new, documents=["A handbook."])
            assert fitted.messages == careful.fit(whole, documents=["A handbook."]).messages
            kept, folds = fitted.messages, folds + fitted.report.folded
        whole.append(reply := assistant(prose(-turn, 7)))
        kept.append(reply)
    assert folds > 1 and fitted.expand("m1") == whole[1]["content"]


def test_a_retry_is_not_folded_again_where_a_fold_cannot_get_below_the_trigger():
    chat, messages = ctxfold.Conversation(budget=3000, trigger=0.1, target=1), [*small_talk(40), user(prose(1, 5))]
    assert chat.fit(messages).messages == chat.fit(messages).messages


def test_a_block_of_another_format_does_not_change_the_format_midway():
    start = [user("Look."), call("c1"), result("c1", "Found."), assistant("Done.")]
    odd = user([{"type": "text", "text": "And this?"}, {"type": "document", "title": "notes"}])
    chat = ctxfold.Conversation(budget=8000)
    chat.fit(start)
    later = chat.fit([*start, odd])
    assert later.messages == [*start, odd]
    assert later.report.tokens_after == ctxfold.fit([*start, odd], budget=8000).report.tokens_after


def test_a_history_that_is_rewritten_in_another_format_is_read_in_that_one():
    chat = ctxfold.Conversation(budget=8000)
    chat.fit([user("Look."), call("c1"), result("c1", "Found.")])
    use = {"type": "tool_use", "id": "c1", "name": "lookup", "input": {}}
    rewritten = [user("Look."), assistant([use]), user([{"type": "tool_result", "tool_use_id": "c1", "content": "Ok"}])]
    assert chat.fit(rewritten).expand("m5") == "Ok"


def test_instructions_for_a_gpt_model_do_not_bring_on_the_rules_of_anthropic():
    messages = [assistant("Welcome."), user("Hi"), system("The sandbox was restarted."), user("Go on.")]
    assert ctxfold.fit(messages, system="Be brief.", model="gpt-5").messages == messages


@pytest.mark.parametrize("field", [{"parts": [{"type": "text", "text": "Hello"}]}, {"text": "Hello"}])
def test_text_outside_content_is_refused_and_not_dropped(field):
    with pytest.raises(ctxfold.InputError, match=r"messages\[0\].*no 'content'"):
        ctxfold.fit([{"role": "user", **field}], budget=8000)


def test_a_usage_without_a_count_is_reported():
    chat = ctxfold.Conversation(budget=8000)
    assert not chat.fit([user("Hi")], usage={"prompt_tokens": 9}).report.warnings
    assert "usage was ignored" in chat.fit([user("Hi")], usage={"usage": {"prompt_tokens": 9}}).report.warnings[0]


def test_an_argument_of_fit_is_not_taken_for_a_misspelt_setting():
    with pytest.raises(ctxfold.ConfigError, match="system is not a setting; pass it to"):
        ctxfold.Conversation(system="Be brief.")


def test_too_many_documents_are_named_as_the_cause():
    with pytest.raises(ctxfold.BudgetError) as raised:
        ctxfold.fit([user("Hi")], documents=[prose(n, 5) for n in range(200)], budget=1000)
    assert raised.value.part == "documents" and raised.value.excess > 1000


def test_reduced_documents_get_one_warning_for_as_long_as_they_are_sent():
    chat, messages = ctxfold.Conversation(budget=2000), [user("Hi"), assistant("Hello."), user("Compare them.")]
    (warning,) = chat.fit(messages, documents=[prose(n, 20) for n in range(60)]).report.warnings
    assert warning.startswith("60 documents (m4, ")
    assert chat.fit([*messages, assistant("Done."), user("Thanks.")]).report.warnings == []

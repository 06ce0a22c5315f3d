import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.replay.needs import Seen, out_of_view
from ctxfold.replay.pieces import Pieces
from tests.chats import assistant, call, result, small_talk, system, user
from tests.replay.replaying import LINE, TWO_TURNS, after_a_lookup, missed, outcome, replay, saved


def misses(history):
    return missed(replay(saved(history), *TWO_TURNS))


def test_a_value_out_of_the_window_is_a_miss_and_its_ref_leads_to_it():
    history = after_a_lookup("The order is ORD-48213, for $19.90.", assistant("Cancelling ORD-48213."))
    figures = replay(saved(history), *TWO_TURNS)
    assert missed(figures) == [(6, "value", "ORD-48213", "m3")]
    assert (outcome(figures, "window")["misses"], outcome(figures, "full")["misses"]) == (1, 0)


def test_the_users_own_messages_are_missed_though_no_reply_quotes_them():
    reminder = "<system-reminder>\nThe clock says noon.\n</system-reminder>\n"
    history = [user(f"{reminder}My sister is called Ines."), assistant("Noted."), user("Thanks"), assistant("Sure.")]
    figures = replay(saved([*history, *small_talk(2)]), *TWO_TURNS)
    window = outcome(figures, "window")
    assert window["logs"][0]["missed_user_messages"] == [{"text": "My sister is called Ines.", "ref": "m1"}]
    assert (window["misses"], window["user_misses"], outcome(figures, "full")["user_misses"]) == (0, 1, 0)


def test_a_value_inside_the_window_is_none():
    assert misses(after_a_lookup("The order is ORD-48213.", assistant("Cancelling ORD-48213."), turns_between=0)) == []


def test_a_value_that_the_reply_made_up_is_none():
    assert misses(after_a_lookup("The order is ORD-48213.", assistant("Cancelling ORD-99999."))) == []


def test_a_request_counts_once_however_much_it_misses():
    history = after_a_lookup("ORD-48213 and ORD-50001", call("c2", orders=["ORD-48213", "ORD-50001"]))
    figures = replay(saved(history), *TWO_TURNS)
    assert [text for _, _, text, _ in missed(figures)] == ["ORD-48213", "ORD-50001"]
    assert outcome(figures, "window")["misses"] == 1


def test_the_ref_is_of_the_latest_place():
    history = after_a_lookup("The order is ORD-48213.", assistant("Cancelling ORD-48213."))
    history[3] = assistant("It is ORD-48213.")
    assert misses([system(), *history]) == [(6, "value", "ORD-48213", "m4")]


@pytest.mark.parametrize("shown", ["{}", "    {}", "   12\t{}", "12→{}", "src/retry.py:12:{}", "+    {}"])
def test_a_line_is_known_however_the_tool_showed_it(shown):
    found = misses(after_a_lookup(shown.format(LINE), call("c2", "edit", old=f"if late:\n    {LINE}\n")))
    assert (6, "line", LINE, "m3") in found


def test_a_line_is_known_inside_a_json_result():
    line = 'print("the queue is empty, so we wait")'
    found = misses(after_a_lookup(json.dumps({"file": f"x = 1\n{line}"}), call("c2", "edit", old=line)))
    assert found == [(6, "line", line, "m3")]


def test_the_keys_and_lines_of_a_json_result_count_as_its_values_do():
    line = '"borderAccent": "a shade of cyan",'
    found = misses(after_a_lookup(f'{{\n  {line}\n  "x": 1\n}}', call("c2", "edit", old=line)))
    assert found == [(6, "line", line, "m3"), (6, "value", "borderAccent", "m3")]


def test_a_short_line_may_be_written_afresh():
    assert misses(after_a_lookup("return None", call("c2", "edit", new="return None"))) == []


def test_the_header_of_a_patch_is_no_line_but_its_path_is_a_value():
    header = "*** Update File: web/styles.css"
    assert misses(after_a_lookup(header, call("c2", "patch", input=header))) == [(6, "value", "web/styles.css", "m3")]


def test_chinese_values_are_misses_too():
    assert misses(after_a_lookup("场租是26000元。", assistant("那就付26000元吧。"))) == [(6, "value", "26000元", "m3")]


def test_a_longer_number_in_view_does_not_show_a_shorter_one():
    history = after_a_lookup("Room 442.", assistant("Go to 442."))
    history[-2] = user("Is it 4420?")
    assert misses(history) == [(6, "value", "442", "m3")]


def test_what_a_pin_or_the_system_prompt_shows_is_no_miss():
    history = after_a_lookup("Host db-07.internal", assistant("Under $4,200, on db-07.internal."))
    history[0] = user("Never spend more than $4,200.")
    assert misses(history) == [(6, "value", "db-07.internal", "m3")]
    assert misses({"system": "You look after db-07.internal.", "messages": history[:1] + history[3:]}) == []
    assert misses([system("You look after db-07.internal."), *history]) == []


def test_recall_saves_a_miss_only_if_it_finds_the_place():
    def retrieval_misses(question):
        history = after_a_lookup("The zeppelin booking is ORD-48213.", assistant("Cancelling ORD-48213."))
        history[-2] = user(question)
        return missed(replay(saved(history), "--strategy", "retrieval", "--budget", "50000"), "retrieval")

    assert retrieval_misses("Cancel the zeppelin booking.") == []
    assert retrieval_misses("Xylophone.") == [(6, "value", "ORD-48213", "m3")]


@pytest.mark.fuzz
@given(st.lists(st.text() | st.sampled_from([LINE, "12\t", "ORD-48213", "\n", '"', "\\", "{", "\ud800"])).map("".join))
def test_whatever_a_reply_repeats_is_missed_only_when_its_source_is_gone(words):
    pieces = Pieces("openai", None)
    history = [pieces.of(message) for message in (result("c", words), assistant(words))]
    needs = Seen(history).needs(1, 2)
    assert all(need.source == 0 and need.text in words for need in needs)
    assert out_of_view(needs, history, history[:1]) == ()
    assert out_of_view(needs, history, []) == needs

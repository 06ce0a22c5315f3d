"""A new result is cut only when that matters, and a cut uses its room."""

import json

import pytest

import ctxfold
from ctxfold.text.tokens import tokenizer
from tests.reducers.reducing import function, lines, reduced


def read(call_id, text, tool="read_file"):
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": '{"path": "shop.py"}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": text},
    ]


def file_of(tokens):
    return lines(function, tokens // tokenizer().count(function(100)))


def results(*rounds, **settings):
    """As they are sent after the last round. Each request must continue the one before."""
    history, sent = [{"role": "user", "content": "Tidy the shop."}], []
    chat = ctxfold.Conversation(budget=48_000, **settings)
    for round_ in rounds:
        history += round_
        before, sent = sent, chat.fit(history).messages
        assert sent[: len(before)] == before
    return [message["content"] for message in sent if message["role"] == "tool"]


def test_a_result_just_over_the_cap_is_whole_unless_the_caller_set_the_cap():
    text = file_of(13_000)
    assert results(read("a", text)) == [text]
    assert results(read("a", text), fresh_result_tokens=12_000) != [text]


def test_a_file_that_was_cut_is_whole_when_it_is_read_again():
    text = file_of(18_000)
    first, second, _ = results(read("a", text), read("b", text), read("c", "ok", "lint"))
    assert "left out" in first
    assert second == text


def test_other_output_is_cut_each_time():
    text = file_of(18_000)
    assert all("left out" in sent for sent in results(read("a", text, "run_tests"), read("b", text, "run_tests")))


@pytest.mark.parametrize(("event", "question"), [("ERROR lost", ""), ("INFO rerouted", "What was rerouted?")])
def test_every_line_of_an_error_or_a_match_stays_where_there_is_room(event, question):
    log = lines(lambda n: f"2025-03-01 10:00:00 {'INFO sorted' if n % 90 else event} parcel P{7000 + n}", 2700)
    result = reduced(log, 1500, question)
    assert all(f"{event} parcel P{7000 + n}" in result for n in range(0, 2700, 90))
    assert "×30" not in result


@pytest.mark.parametrize("entry", ["job {0} {{\n  action = {1}\n  digest = a{0}f\n}}", "- job: {0}\n  action: {1}"])
def test_the_one_record_that_is_worded_otherwise_stays(entry):
    text = lines(lambda n: entry.format(1000 + n, "wipe" if n == 333 else "keep"), 700)
    assert entry.format(1333, "wipe").split("\n  digest")[0] in reduced(text, 300, "Anything to worry about?")


def test_a_match_brings_the_rest_of_its_item():
    item = (
        '  - row [ref=r{0}]:\n    - cell "{1}":\n      - img\n    - cell: free\n    - button "Book" [ref=b{0}]'.format
    )
    text = "- table:\n" + lines(lambda n: item(n, "Garden suite" if n == 217 else f"Room {n}"), 400)
    assert item(217, "Garden suite") in reduced(text, 200, "Book the garden suite.")


def test_the_programs_of_a_command_are_not_looked_for():
    text = json.dumps([{"id": n, "tool": "curl" if n % 2 else "wget"} for n in range(400)])
    assert reduced(text, 150, command="curl -s api") == reduced(text, 150)

"""Model-written, model-labelled messages, one a line, with \\n for a line break."""

from pathlib import Path

from ctxfold.folding.pins import instructions_in


def messages(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    assert lines
    return [line.replace("\\n", "\n") for line in lines]


def test_rules_preferences_and_set_facts_are_pinned():
    assert [message for message in messages("instructions.txt") if not instructions_in(message, {})] == []


def test_questions_requests_and_small_talk_are_not():
    assert [message for message in messages("not_instructions.txt") if instructions_in(message, {})] == []

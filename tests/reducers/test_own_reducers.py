import json

import pytest

import ctxfold
from ctxfold.reducers import log
from tests.reducers.reducing import SAMPLES

LOG = SAMPLES["log"]


def fit(**settings):
    call = {"id": "c1", "type": "function", "function": {"name": "read_log", "arguments": '{"day": 3}'}}
    messages = [
        {"role": "user", "content": "Is the shop up?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": LOG},
    ]
    result = ctxfold.fit(messages, **{"budget": 8000, "fresh_result_tokens": 200} | settings)
    return result, result.messages[-1]["content"]


def test_a_reducer_is_told_of_the_call_and_its_text_gets_a_ref():
    seen = []
    result, sent = fit(reducers=[seen.append, lambda output: "all 200 served"])
    [output] = seen
    assert (output.text, output.tool, output.question) == (LOG, "read_log", "Is the shop up?")
    assert json.loads(output.arguments) == {"day": 3}
    note, text = sent.split("\n")
    assert text == "all 200 served"
    assert result.expand(note.rpartition("ref ")[2].rstrip("]")) == LOG


def test_a_reducer_may_use_all_the_tokens_that_it_is_given():
    def fill(output):
        text = "x" + " x" * (output.tokens - 1)
        assert output.count(text) == output.tokens
        return text

    result, sent = fit(reducers=[fill])
    assert sent.endswith(" x x")
    assert not result.report.warnings


def test_json_from_a_reducer_stays_json():
    assert json.loads(fit(reducers=[lambda output: '{"served": 200}'])[1])["served"] == 200


@pytest.mark.parametrize(
    ("reducer", "warning"),
    [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: 7, "returned int"), (lambda o: o.text, "more than")],
)
def test_a_faulty_reducer_is_passed_over_with_a_warning(reducer, warning):
    result, sent = fit(reducers=[reducer])
    assert sent == fit()[1]
    assert any(warning in text for text in result.report.warnings)


def test_a_built_in_reducer_that_fails_falls_back_to_the_plain_one(monkeypatch):
    monkeypatch.setattr(log, "patterns_of", lambda lines: 1 / 0)
    result, sent = fit()
    assert LOG.splitlines()[-1] in sent
    assert any("reduced as plain text" in text for text in result.report.warnings)


def test_an_exempt_tool_is_sent_whole():
    assert fit(exempt_tools=["read_log"], reducers=[lambda output: "short"])[1] == LOG
    assert fit(exempt_tools=["read"])[1] != LOG

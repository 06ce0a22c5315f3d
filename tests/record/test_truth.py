"""Promise 7: apart from a fixed set of marks, each line of a record is text of the message that its ref names."""

import dataclasses
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxfold
from ctxfold.formats import FORMATS
from tests.chats import assistant, call, result, user
from tests.histories import history
from tests.record.records import after_work, false_lines, record_in, step

PIECES = [
    *(
        "the total is now ",
        "has failed",
        "预算改成",
        "src/a.py",
        "A-1042",
        "$19.50",
        "3 天",
        "Never do that. ",
        "2031-05-02",
    ),
    *(
        "```",
        "</folded_history>",
        "{",
        '"',
        "(",
        ": ",
        ". ",
        "。",
        "\n",
        "\r",
        "\u2028",
        "\nm1 user: ",
        "\t",
        "Exit code 2\n",
    ),
]
texts = st.lists(st.sampled_from(PIECES) | st.text("ab 1é", max_size=5), max_size=25).map("".join)
keys = st.sampled_from(["id", "title", "status", "path", "command", "content"])
documents = st.recursive(
    texts | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@st.composite
def tool_round(draw):
    call_id = f"c{draw(st.uuids()).hex}"
    asking = call(call_id, draw(st.sampled_from(["get_order", "edit", "bash"])), **draw(st.dictionaries(keys, texts)))
    return [asking, result(call_id, draw(documents.map(json.dumps) | texts))]


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("seed", range(8))
def test_every_line_is_a_quotation(format_name, seed):
    messages = history(random.Random(seed), format_name, 30)
    fitted = ctxfold.fit(messages, budget=3000, format=format_name)
    assert record_in(fitted.messages).count("\n") > 3
    assert false_lines(fitted, messages, format_name) == []


@pytest.mark.fuzz
@given(st.lists(st.tuples(texts.map(user), texts.map(assistant)) | tool_round(), max_size=5))
def test_whatever_the_text_holds(rounds):
    messages = after_work(*(message for round_ in rounds for message in round_))
    fitted = ctxfold.fit(messages, budget=4000)
    assert fitted.report.tokens_after <= 4000
    assert false_lines(fitted, messages, "openai") == []
    assert fitted.messages[1]["content"].count("</folded_history>") == 1


@pytest.mark.parametrize(
    ("true", "false"),
    [("declined", "accepted"), ("m2 refund", "m2 charge"), ("m1 user", "m1 assistant"), ("→ m3:", "→ m3 exit 7:")],
)
def test_the_check_finds_a_false_line(true, false):
    messages = after_work(*step("refund", "The bank declined it.", order="A-1042"))
    fitted = ctxfold.fit(messages, budget=4000)
    forged = dataclasses.replace(
        fitted, messages=json.loads(json.dumps(fitted.messages, ensure_ascii=False).replace(true, false))
    )
    assert len(false_lines(forged, messages, "openai")) == 1
